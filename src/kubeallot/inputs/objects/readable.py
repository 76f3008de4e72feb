"""Checks that a dumped object can be decoded, for the kinds that a question reads all at once.

Other objects are decoded only when a question is about them, so a faulty one stops nothing else anyway.
"""

from typing import Any

from kubeallot.api.codec import from_plain


def check_readable(kind: str, plain: dict[str, Any]) -> None:
    """Raise an InputError that names the field. Each type is imported only if the input has its kind."""
    match kind:
        case "PriorityClass":
            from kubeallot.apiserver.classes import PriorityClass

            from_plain(plain, PriorityClass)
        case "VerticalPodAutoscaler":
            from kubeallot.questions.plan.autoscaler import Autoscaler

            from_plain(plain, Autoscaler)
        case "HorizontalPodAutoscaler":
            from kubeallot.controllers.autoscaler import HorizontalPodAutoscaler

            from_plain(plain, HorizontalPodAutoscaler)
        case "ResourceSlice":
            from kubeallot.dra.reading import as_v1, read_object

            read_object(kind, as_v1(kind, plain))
