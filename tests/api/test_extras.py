import re
import tomllib

from kubeallot.api.extras import LIBRARIES


def test_the_hints_name_the_libraries_that_the_extras_install(pytestconfig):
    project = tomllib.loads((pytestconfig.rootpath / "pyproject.toml").read_text())["project"]
    for extra, libraries in LIBRARIES.items():
        required = project["optional-dependencies"][extra]
        assert tuple(re.match(r"[\w-]+", each)[0] for each in required) == libraries
