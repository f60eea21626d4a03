"""The least role for each method, and the threads that serve it. One not listed here is denied."""

from enum import Enum

from shortlist_server.rpc.access import Role


class Lane(Enum):
    """Each has threads of its own, so that no queue of slow calls holds up the quick ones."""

    QUICK = "quick"
    WRITES = "writes"
    LISTINGS = "listings"
    JOBS = "jobs"


_TABLE = {
    (Role.READER, Lane.QUICK): "GetPool ListPools ListStrategies",
    (Role.READER, Lane.LISTINGS): "GetBatch ListLabels ListSamples ListBatches ListModels",
    (Role.READER, Lane.JOBS): "Search PseudoLabels Forgetting Duplicates Clusters Curate Map",
    (Role.WRITER, Lane.JOBS): "Select",
    (Role.WRITER, Lane.WRITES): (
        "CreatePool Add Push AwaitParts Abort DeleteModel Label Unlabel Exclude Release "
        "OpenStream Offer"
    ),
    (Role.ADMIN, Lane.WRITES): "Delete DeletePool SetBudget",
    (Role.ADMIN, Lane.LISTINGS): "Backup Check",
}
METHODS = {name: rule for rule, names in _TABLE.items() for name in names.split()}
