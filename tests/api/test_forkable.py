from hypothesis import given
from hypothesis import strategies as st

from kubeallot.api.documents import Document
from kubeallot.api.forkable import ForkableDict
from kubeallot.api.store import ObjectStore
from kubeallot.apiserver.limit_range import LimitRange

STEPS = st.lists(st.tuples(st.sampled_from(["set", "remove", "fork"]), st.integers(0, 9), st.integers(0, 7)))


@given(STEPS)
def test_forks_behave_as_separate_dicts(steps):
    base = dict.fromkeys(range(4), "base")
    pairs = [(ForkableDict(base), dict(base))]
    for number, (verb, which, key) in enumerate(steps):
        forkable, plain = pairs[which % len(pairs)]
        if verb == "set":
            forkable[key] = plain[key] = number
        elif verb == "remove":
            assert forkable.pop(key, None) == plain.pop(key, None)
        else:
            pairs.append((forkable.fork(), dict(plain)))
        assert all(dict(each) == same and len(each) == len(same) for each, same in pairs)
    assert base == dict.fromkeys(range(4), "base")


def limit_range(name):
    return Document("LimitRange", {"metadata": {"name": name, "namespace": "shop"}})


def test_a_fork_of_the_store_has_its_own_objects_and_indexes():
    def names(store):
        return store.derived(
            "LimitRange", "names", lambda: [each.name for each in store.of(LimitRange, "shop")]
        )

    parent = ObjectStore({"LimitRange": [limit_range("b")]})
    assert names(parent) == ["b"]
    fork = parent.fork()
    fork.put(limit_range("a"))
    assert (names(parent), names(fork)) == (["b"], ["a", "b"])
    parent.remove("LimitRange", "b", "shop")
    assert (names(parent), names(fork)) == ([], ["a", "b"])
    assert parent.is_listed("LimitRange") and not parent.is_listed("ResourceQuota")
