"""CSV as spreadsheets save it."""

import json

import pytest
from msgspec.structs import replace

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
        'ns,target,container,cpuRequest (m),requests.memory [Mi]\nshop,Deploy/api,app,"1,500","1,536"\n',
        "workload,container,cpu,memory in bytes\nshop/deploy/api,app,1.5 cores,1 610 612 736\n",
        "namespace,type,name,container,CPU,New CPU,Old memory,Memory\nshop,deploy,api,app,1,1.5,1Gi,1.5Gi\n",
        "Namespace,Name,Type,Container,CPU,Memory\nshop,api,Deployment,app,1 -> 1500m,1Gi -> 1536Mi\n",
        "namespace;workload;container;cpu;memory (Gi)\nshop;deploy/api;app;1,500;1,5\n",
        "namespace;workload;container;cpu;memory (Mi)\nshop;deploy/api;app;1,5;1.536\n",
        "Here you go:\n```csv\n" + CLEAN + "```\nThanks, and see you\n",
        "me@laptop:~$ cat sizes.csv\n" + CLEAN + "me@laptop:~$ \n",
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
        ("pod,cpu (m)\nweb-0,1.125\n", 'line 2: cpu (m): "1.125" can be read in two ways'),
        ("pod;memory (Mi)\nweb-0;512,125\n", '"512,125" can be read in two ways'),
        ("pod;cpu\nweb-0;0,5\nweb-1;0.5\nweb-2;1,125\n", '"1,125" can be read in two ways'),
        ("ns,pod,cpu\nshop,web-0,1\nshop; web-1; 250m\n", "line 3: its cells are divided otherwise"),
        ("pod;cpu\nweb-0;1\nweb-1, 250m\n", "line 3: its cells are divided otherwise"),
        ("pod,cpu,memory\nweb-0,1,1Gi\nweb-1,25", "line 3: the file is cut short"),
        ("pod,cpu\nweb-0,1\n,2 cores\n", "line 3: names no workload or pod"),
        ('pod,cpu\nweb-0,"1\nweb-1,2\n', "line 2: not valid CSV"),
        ("pod,container,cpu\nweb-0,app,1\n,proxy,1\n", "line 3: names no workload or pod"),
        ("pod,cpu,cpu request\nweb-0,1,2\n", 'the columns "cpu" and "cpu request" mean the same'),
    ],
)
def test_what_cannot_be_read_is_named(read, text, complaint):
    with pytest.raises(InputError, match=r"sizes\.csv: ") as raised:
        read(text)
    assert complaint in str(raised.value)


def test_other_numbers_settle_what_a_mark_means(read):
    changes = read('pod,cpu,memory (Mi)\na,0.5,262.144\nb,1.125,"1,024"\n')
    assert [list(map(Quantity.parse, each[4].values())) for each in changes] == [
        list(map(Quantity.parse, amounts)) for amounts in (("500m", "262.144Mi"), ("1125m", "1Gi"))
    ]


def test_every_row_with_data_is_used_or_named(tmp_path):
    text = "web-9,500m\npod,cpu\n#REF!,1\nweb-1 250m\nChecked on 3 March\n"
    (tmp_path / "sizes.csv").write_text(text)
    [change] = read_changes(tmp_path / "sizes.csv")
    assert change.target.name == "#ref!"
    assert [each.split(" of ")[0] for each in change.recommendation.warnings] == ["Line 1", "Line 4"]


KRR_TITLES = "Namespace,Name,Pods,Old Pods,Type,Container,"
KRR_CSV = (
    f"{KRR_TITLES}CPU Diff,CPU Requests,CPU Limits,Memory Diff,Memory Requests,Memory Limits\n"
    "shop,web,1,0,Deployment,app,-1.4,(-1.4) 1.5 -> 300m,1.5 -> unset,+0m,1Gi -> 100Mi,unset -> 100Mi\n"
    ",,,,,proxy,+1,(+1) 125m -> 1.125,unset,,128Mi -> ?,unset -> ?\n"
)
KRR_RAW = (
    KRR_TITLES
    + ",".join(
        f"{resource} {side} {when}"
        for resource in ("CPU", "Memory")
        for side in ("Requests", "Limits")
        for when in ("Current", "Recommended")
    )
    + "\nshop,web,1,0,Deployment,app,1.5,0.30000000000000004,1.5,unset,1073741824,104857600,unset,104857600"
    + "\nshop,web,1,0,Deployment,proxy,0.125,1.125,unset,unset,134217728,?,unset,?\n"
)


@pytest.mark.parametrize(
    "text", [KRR_CSV, KRR_CSV + "Total,,,,,,-400m\n", KRR_RAW, KRR_RAW.replace(",", ";").replace(".", ",")]
)
def test_krrs_csv_means_what_its_json_means(tmp_path, text):
    scans = [
        {
            "object": {"namespace": "shop", "name": "web", "kind": "Deployment", "container": container},
            "recommended": {
                "requests": {"cpu": cpu, "memory": memory},
                "limits": {"cpu": None, "memory": memory},
            },
        }
        for container, cpu, memory in (("app", 0.3, 104857600), ("proxy", 1.125, "?"))
    ]
    (tmp_path / "krr.json").write_text(json.dumps({"scans": scans}))
    (tmp_path / "krr.csv").write_text(text)
    from_json, from_csv = (
        [replace(each, origin="") for each in read_changes(tmp_path / name)]
        for name in ("krr.json", "krr.csv")
    )
    assert from_csv == from_json
