from tests.measure.conftest import work  # noqa: F401
