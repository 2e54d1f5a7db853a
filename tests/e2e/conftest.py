"""Tests marked `variant` run only with --all."""


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="also run the tests marked `variant`")


def pytest_collection_modifyitems(config, items):
    if config.getoption("--all"):
        return
    variants = [item for item in items if item.get_closest_marker("variant")]
    config.hook.pytest_deselected(items=variants)
    items[:] = [item for item in items if item not in variants]
