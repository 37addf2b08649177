import pytest

pytest.register_assert_rewrite("support", "wire")
pytest_plugins = ["harness.fixtures", "client_fixtures"]
