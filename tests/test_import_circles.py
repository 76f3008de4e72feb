"""No module imports itself, however indirectly. The layers between packages are in pyproject.toml."""

from graphlib import TopologicalSorter

import grimp


def test_no_modules_import_each_other():
    # The graph includes imports inside functions and under TYPE_CHECKING, which is where circles hide.
    graph = grimp.build_graph("kubeallot", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert imports["kubeallot.dra.selectors"] >= {"kubeallot.dra.cel.program"}
    # This raises a CycleError that names the modules of a circle.
    TopologicalSorter(imports).prepare()
