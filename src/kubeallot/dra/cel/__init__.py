"""Device selectors in CEL. Only this package imports the library of the `dra` extra.

The library parses a selector and checks its types (`environments`). Everything else works on the checked
syntax tree (`syntax`): the API server's further checks (`validators`), its estimate of the worst-case cost
(`cost_estimate`), and the evaluation (`interpreter`). The library cannot evaluate a selector by itself,
because it has no cost limit and no values of Kubernetes' own types. It still runs CEL's standard functions
on plain values (`standard`).

The package stands for k8s.io/dynamic-resource-allocation/cel and k8s.io/apiserver/pkg/cel.
"""
