"""What the API server does with a request to create or resize a pod, or to store a DRA object.

`rules.PodRules` is the way in for pods. It decodes the manifest or patch, sets defaults, runs the admission
plugins that change the pod, validates it, and runs the plugins that only check it, in the real server's
order. The result is the pod as it would be stored, or a refusal with the server's own message. `devices` does
the same for DRA objects.

The package stands for pkg/registry/core/pod/strategy.go, pkg/apis/core/v1/defaults.go,
pkg/apis/core/validation, pkg/apis/resource/validation, pkg/quota/v1/evaluator and the admission plugins in
plugin/pkg/admission.
"""
