from tests.support.probing import data


def storage(crib, method, *arguments, name="probe"):
    return data(crib, f"{name}.storage", {"method": method, "arguments": list(arguments)})


def test_values_are_kept_exactly_and_can_be_listed_and_deleted(crib):
    value = {"id": 2**80, "text": "é\0", "none": None}
    storage(crib, "set", "b/2", value)
    storage(crib, "set", "b/1", None)
    storage(crib, "set", "%", 1)
    assert storage(crib, "get", "b/2") == value
    assert storage(crib, "get", "b/1", "default") is None
    assert storage(crib, "get", "absent", "default") == "default"
    assert storage(crib, "keys", "b/") == ["b/1", "b/2"]
    assert storage(crib, "keys", "%") == ["%"]
    assert [storage(crib, "delete", "b/1") for _ in range(2)] == [True, False]


def test_storage_is_private_to_the_user_and_the_configurations_name(gateway, new_key, crib):
    storage(crib, "set", "key", "mine")
    crib.toolkits.configure("probe", name="second")
    assert storage(crib, "get", "key", name="second") is None
    with gateway.client(new_key()) as other:
        assert storage(other, "keys") == []


def test_storage_outlives_the_worker_and_works_from_a_thread(crib):
    assert data(crib, "probe.tally") == 1
    crib.tools.call("probe.crash")
    assert data(crib, "probe.tally") == 2


def test_many_asks_at_once_take_turns(crib):
    data(crib, "probe.store_many", {"count": 50})
    assert len(storage(crib, "keys")) == 50


def test_limits_are_named(crib):
    for arguments, limit in ((["k" * 513, 1], "512 bytes"), (["k", "x" * 2**20], "1 MiB")):
        result = crib.tools.call("probe.storage", {"method": "set", "arguments": arguments})
        assert limit in result.error
