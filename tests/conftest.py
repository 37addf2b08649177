import pytest

pytest.register_assert_rewrite("support", "traffic", "wire")
pytest_plugins = ["harness.fixtures", "client_fixtures"]
