import grimp
import pytest

MAX_CYCLE = 3


@pytest.mark.parametrize("package", ["runtime", "agentsite"])
def test_no_import_cycle_spans_more_than_three_modules(package):
    """Imports under TYPE_CHECKING and inside functions count too."""
    graph = grimp.build_graph(package, cache_dir=None)
    assert len(graph.modules) > 50
    for module in graph.modules:
        cycle = graph.find_upstream_modules(module) & graph.find_downstream_modules(module) | {module}
        assert len(cycle) <= MAX_CYCLE, sorted(cycle)
