"""CSV as spreadsheets save it."""

import pytest

from kubeallot import InputError, Quantity, read_changes

CLEAN = "namespace,workload,container,cpu,memory\nshop,deploy/api,app,1500m,1536Mi\n"
MEANT = [("shop", "Deployment", "api", "app", {"requests.cpu": "1500m", "requests.memory": "1536Mi"})]


@pytest.fixture
def read(tmp_path):
    def changes_in(text, name="sizes.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return [
            (
                *(each.namespace, each.target.kind, each.target.name, each.recommendation.request.container),
                {".".join(key): str(amount) for key, amount in each.recommendation.request.amounts.items()},
            )
            for each in read_changes(tmp_path / name)
        ]

    return changes_in


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("1500m,1536Mi", "\uff11.\uff15,1536").replace("memory\n", "memory\n,,,cores,[MiB]\n"),
        CLEAN.replace("memory\n", "memory,notes\n").replace("Mi\n", 'Mi,"was:\nkind: Job"\n'),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Right-sizing, March\n,,,,\n\n" + CLEAN + ",,,,\nTotal,,,1500m,1536Mi\nChecked in March\n",
        "# " + CLEAN + "# shop,deploy/old,app,1,1Gi\n",
        CLEAN.replace("\n", ",,\n") + CLEAN.splitlines()[0] + ",,\n",
        ',Namespace,Kind,Name,Container,"CPU\n(cores)",Memory (GiB)\n,Shop,deployment,="api",\'app,1.5,1.5\n',
        "Namespace;Deployment;Container name;CPU;Memory\nshop;api;app;1,5;1,5 GiB\n",
        'ns,target,container,cpuRequest (m),requests.memory [Mi]\nshop,Deploy/api,app,"1,500",1.536\n',
        "workload,container,cpu,memory in bytes\nshop/deploy/api,app,1.5 cores,1 610 612 736\n",
        "namespace,type,name,container,CPU,New CPU,Old memory,Memory\nshop,deploy,api,app,1,1.5,1Gi,1.5Gi\n",
        "Namespace,Name,Pods,Type,Container,CPU Diff,CPU Requests,CPU Limits,Memory Requests\n"
        "shop,api,2,Deployment,app,+500m,(+500m) 1 -> 1500m,unset,1Gi -> 1536Mi\n",
    ],
)
def test_the_same_table_however_it_is_written(read, text):
    (change,) = read(text)
    assert change[:4] == MEANT[0][:4]
    assert {key: Quantity.parse(text) for key, text in change[4].items()} == {
        key: Quantity.parse(text) for key, text in MEANT[0][4].items()
    }


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_any_encoding_and_any_file_name(read, encoding):
    assert read("Größen\n" + CLEAN, "export.txt", encoding) == MEANT


def test_limits_pods_and_cells_that_ask_for_nothing(read):
    text = "workload,pod,cpu,cpu limit,mem lim (MB)\nweb,web-0,-,2,500\nshop/web,,n/a,,1.2E+03\n"
    assert read(text) == [
        (None, "Pod", "web-0", None, {"limits.cpu": "2", "limits.memory": "500M"}),
        ("shop", "", "web", None, {"limits.memory": "1200M"}),
    ]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("a,b\n1,2\n", "no row names a workload or pod column"),
        ("pod,cpu\n", "holds no changes"),
        ("pod,memory\n\nweb-0,512\n", 'line 3: memory: "512" of memory has no unit'),
        ("pod,memory\nweb-0,512m\n", "m is a thousandth"),
        ("pod,cpu\nweb-0,1500\n", "write 1500m"),
        ("pod,cpu\nweb-0,-1\n", "is negative"),
        ("pod,cpu\nweb-0,#REF!\n", 'line 2: cpu: "#REF!" is not a quantity'),
        ("pod,cpu\nweb-0,1,5\n", "line 2: has more cells than the header"),
        ('pod,cpu\nweb-0,"1,500"\n', '"1,500" can be read in two ways'),
        ("pod;cpu\nweb-0;0,5\nweb-1;1.500\n", '"1.500" can be read in two ways'),
        ('pod,cpu\nweb-0,"1\nweb-1,2\n', "line 2: not valid CSV"),
        ("pod,container,cpu\nweb-0,app,1\n,proxy,1\n", "line 3: names no workload or pod"),
        ("pod,cpu,cpu request\nweb-0,1,2\n", 'the columns "cpu" and "cpu request" mean the same'),
    ],
)
def test_what_cannot_be_read_is_named(read, text, complaint):
    with pytest.raises(InputError, match=r"sizes\.csv: ") as raised:
        read(text)
    assert complaint in str(raised.value)
