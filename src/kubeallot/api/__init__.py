"""The Kubernetes objects and arithmetic that all other packages share.

Objects are immutable structs with only the fields that matter here, and `codec` reads them from JSON
values. `quantity` and `requests` count resources as Kubernetes does. `release` is the one table of feature
gates and of differences between releases: other code asks it by name and never compares versions.

Upstream, this is k8s.io/api, resource.Quantity and labels in k8s.io/apimachinery, resource/ in
k8s.io/component-helpers, and pkg/features.
"""
