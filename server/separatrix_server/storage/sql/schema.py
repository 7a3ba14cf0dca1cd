"""The SQL schema. A change needs a migration; a test holds the two together."""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    ForeignKeyConstraint,
    Index,
    LargeBinary,
    MetaData,
    Table,
    Text,
)

metadata = MetaData()


def _required(name: str, kind: Any, *arguments: Any, **options: Any) -> Column[Any]:
    return Column(name, kind, *arguments, nullable=False, **options)


def _key(name: str, kind: Any, *arguments: Any) -> Column[Any]:
    return Column(name, kind, *arguments, primary_key=True, autoincrement=False)


def _of_a_version() -> ForeignKeyConstraint:
    return ForeignKeyConstraint(
        ["name", "version"], ["versions.name", "versions.version"], ondelete="CASCADE"
    )


# One row, whose id is also a file in the data directory: the two belong together.
identity = Table("identity", metadata, _key("id", Text))

# A row outlives its versions, so that their numbers are never used again.
names = Table(
    "names",
    metadata,
    _key("name", Text),
    _required("last_version", BigInteger),
    _required("revision", BigInteger),  # rises with every change to the name
)

versions = Table(
    "versions",
    metadata,
    _key("name", Text, ForeignKey("names.name")),
    _key("version", BigInteger),
    _required("file", Text),
    _required("checksum", Text),
    _required("created", Double),
    _required("record", LargeBinary),  # ModelVersion
)

aliases = Table(
    "aliases",
    metadata,
    _key("name", Text, ForeignKey("names.name")),
    _key("alias", Text),
    _required("version", BigInteger),
)

moves = Table(
    "moves",
    metadata,
    _key("name", Text, ForeignKey("names.name")),
    _key("revision", BigInteger),
    _required("alias", Text),
    _required("from_version", BigInteger),
    _required("to_version", BigInteger),
    _required("cause", Text),
    _required("time", Double),
    _required("share", Double, server_default="0"),  # of a rollout
)

rollouts = Table(
    "rollouts",
    metadata,
    _key("name", Text, ForeignKey("names.name")),
    _required("live", BigInteger),
    _required("candidate", BigInteger),
    _required("share", Double),  # 0 for a shadow
    _required("started", Double),
    _required("compared", BigInteger),  # these three count rows
    _required("agreed", BigInteger),
    _required("dropped", BigInteger),
)

# The files in answers/, as in Segment.
segments = Table(
    "segments",
    metadata,
    _key("file", Text),
    _required("name", Text),
    _required("version", BigInteger),
    _required("classes", BigInteger),
    _required("labelled", Boolean),
    _required("rows", BigInteger),
    _required("size", BigInteger),
    _required("oldest", Double),
    _required("newest", Double),
    Column("merged", Double),  # when another took its place
    Index("segments_by_name", "name"),
)

# What is known of a version's kept answers, apart from their segments.
answer_logs = Table(
    "answer_logs",
    metadata,
    _key("name", Text),
    _key("version", BigInteger),
    _required("other_labels", LargeBinary),  # Labels: the true ones that are none of its classes
    _required("dropped", BigInteger),  # the answers that could not be kept
    _required("last_drop", Double),
    _of_a_version(),
)

# Each way in which a name's live version has been called.
usages = Table(
    "usages",
    metadata,
    _key("name", Text, ForeignKey("names.name")),
    _key("digest", Text),  # of `usage`, which can be too long for an index
    _required("usage", Text),  # JSON: as in Usage
    _required("seen", Double),
)

# A version's calls in one period, summed over all processes.
traffic = Table(
    "traffic",
    metadata,
    _key("name", Text),
    _key("version", BigInteger),
    _key("shadow", Boolean),  # it answered them for nobody, beside the version that was asked
    _key("start", BigInteger),
    _key("seconds", BigInteger),
    _required("calls", BigInteger),  # these three are also in `tally`
    _required("rows", BigInteger),
    _required("failed", BigInteger),
    _required("size", BigInteger),
    _required("tally", LargeBinary),  # a packed Tally
    _of_a_version(),
    Index("traffic_by_age", "seconds", "start", "size"),
)

# As in storage.sql.traffic.Totals.
traffic_totals = Table(
    "traffic_totals",
    metadata,
    _key("name", Text),
    _key("version", BigInteger),
    _required("seen", BigInteger),
    _required("size", BigInteger),
    _required("verdict", Text),
    _required("tally", LargeBinary),
    _required("earlier", LargeBinary),
    _required("later", LargeBinary),
    _of_a_version(),
)

datasets = Table(
    "datasets",
    metadata,
    _key("id", Text),
    _required("size", BigInteger),
    _required("single_use", Boolean),
    _required("deleted", Boolean),  # its files stay until no job needs them
    _required("used", Double),
)

jobs = Table(
    "jobs",
    metadata,
    _key("id", Text),
    _required("number", BigInteger, unique=True),  # the order of arrival
    _required("name", Text),
    Column("request_id", Text, unique=True),
    _required("fingerprint", Text),
    _required("is_update", Boolean),
    Column("dataset_id", Text),
    _required("state", BigInteger),  # JobState
    _required("attempt", BigInteger),
    _required("crashes", BigInteger),
    _required("lease_until", Double),
    _required("stop_and_keep", Boolean),
    _required("last_sequence", BigInteger),
    _required("memory", BigInteger, server_default="0"),  # its part of the budget for fits
    Column("machine", Text),  # whose budget that is, once it runs
    _required("alias", Text, server_default="live"),  # the one that its version is to take
    Column("overtaken", Text),  # what has happened to that alias since it was submitted
    Column("started", Double),
    Column("ended", Double),
    _required("record", LargeBinary),  # Job, less what the columns hold
    Index("jobs_by_state", "state", "number"),
    Index("jobs_by_name", "name", "number"),
)


def _job_key() -> Column[Any]:
    return _key("job_id", Text, ForeignKey("jobs.id", ondelete="CASCADE"))


# The TrainRequest or UpdateRequest, with any inline rows. Deleted when its job ends.
requests = Table("requests", metadata, _job_key(), _required("request", LargeBinary))

events = Table(
    "events",
    metadata,
    _job_key(),
    _key("last_sequence", BigInteger),
    _required("batch", LargeBinary),  # IterationBatch
)

samples = Table("samples", metadata, _job_key(), _required("sample", LargeBinary))

# Sentence encoders. A digest names a file in encoders/, which several names may share.
encoders = Table(
    "encoders",
    metadata,
    _key("name", Text),
    _required("digest", Text),
    _required("size", BigInteger),
    _required("record", LargeBinary),  # EncoderInfo
)

version_encoders = Table(
    "version_encoders",
    metadata,
    _key("name", Text),
    _key("version", BigInteger),
    _key("encoder", Text, ForeignKey("encoders.name")),
    _of_a_version(),
)

# The encoders that a Train names. A row matters only until its job ends.
job_encoders = Table(
    "job_encoders",
    metadata,
    _job_key(),
    _key("encoder", Text, ForeignKey("encoders.name", ondelete="CASCADE")),
)

# Files whose rows have been deleted, by their path within the data directory.
removals = Table("removals", metadata, _required("path", Text))

# The files in models/. One outlives its version while another version shares its arrays.
files = Table(
    "files",
    metadata,
    _key("file", Text),
    _required("name", Text),
    _required("size", BigInteger),  # once its version is gone, that of the arrays still in use
    Column("base", Text),
    _required("inherited", Text),  # JSON: as in ModelFile
    Index("files_by_name", "name", "size"),
)

# Files that are to lose the arrays which only deleted versions used. `keep` is a JSON list.
trims = Table("trims", metadata, _key("file", Text), _required("keep", Text))
