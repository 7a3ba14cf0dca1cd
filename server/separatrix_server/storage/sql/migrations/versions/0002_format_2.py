"""Format 2: shared files, erasure, encoders, rollouts, kept answers, traffic and usages."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def _of_a_version() -> list[sa.schema.SchemaItem]:
    return [
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("version", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.ForeignKeyConstraint(
            ["name", "version"], ["versions.name", "versions.version"], ondelete="CASCADE"
        ),
    ]


def _encoders() -> None:
    op.create_table(
        "encoders",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("digest", sa.Text, nullable=False),
        sa.Column("size", sa.BigInteger, nullable=False),
        sa.Column("record", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "version_encoders",
        *_of_a_version(),
        sa.Column("encoder", sa.Text, sa.ForeignKey("encoders.name"), primary_key=True),
    )
    op.create_table(
        "job_encoders",
        sa.Column(
            "job_id", sa.Text, sa.ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True
        ),
        sa.Column(
            "encoder", sa.Text, sa.ForeignKey("encoders.name", ondelete="CASCADE"), primary_key=True
        ),
    )


def _traffic() -> None:
    op.create_table(
        "traffic",
        *_of_a_version(),
        sa.Column("shadow", sa.Boolean, primary_key=True),
        sa.Column("start", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("seconds", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("calls", sa.BigInteger, nullable=False),
        sa.Column("rows", sa.BigInteger, nullable=False),
        sa.Column("failed", sa.BigInteger, nullable=False),
        sa.Column("size", sa.BigInteger, nullable=False),
        sa.Column("tally", sa.LargeBinary, nullable=False),
    )
    op.create_index("traffic_by_age", "traffic", ["seconds", "start", "size"])
    op.create_table(
        "traffic_totals",
        *_of_a_version(),
        sa.Column("seen", sa.BigInteger, nullable=False),
        sa.Column("size", sa.BigInteger, nullable=False),
        sa.Column("verdict", sa.Text, nullable=False),
        sa.Column("tally", sa.LargeBinary, nullable=False),
        sa.Column("earlier", sa.LargeBinary, nullable=False),
        sa.Column("later", sa.LargeBinary, nullable=False),
    )


def _rollouts() -> None:
    op.add_column("moves", sa.Column("share", sa.Double, nullable=False, server_default="0"))
    op.create_table(
        "rollouts",
        sa.Column("name", sa.Text, sa.ForeignKey("names.name"), primary_key=True),
        sa.Column("live", sa.BigInteger, nullable=False),
        sa.Column("candidate", sa.BigInteger, nullable=False),
        sa.Column("share", sa.Double, nullable=False),
        sa.Column("started", sa.Double, nullable=False),
        sa.Column("compared", sa.BigInteger, nullable=False),
        sa.Column("agreed", sa.BigInteger, nullable=False),
        sa.Column("dropped", sa.BigInteger, nullable=False),
    )


def _answers() -> None:
    op.create_table(
        "segments",
        sa.Column("file", sa.Text, primary_key=True),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("version", sa.BigInteger, nullable=False),
        sa.Column("classes", sa.BigInteger, nullable=False),
        sa.Column("labelled", sa.Boolean, nullable=False),
        sa.Column("rows", sa.BigInteger, nullable=False),
        sa.Column("size", sa.BigInteger, nullable=False),
        sa.Column("oldest", sa.Double, nullable=False),
        sa.Column("newest", sa.Double, nullable=False),
        sa.Column("merged", sa.Double),
    )
    op.create_index("segments_by_name", "segments", ["name"])
    op.create_table(
        "answer_logs",
        *_of_a_version(),
        sa.Column("other_labels", sa.LargeBinary, nullable=False),
        sa.Column("dropped", sa.BigInteger, nullable=False),
        sa.Column("last_drop", sa.Double, nullable=False),
    )


def upgrade() -> None:
    op.create_table("removals", sa.Column("path", sa.Text, nullable=False))
    op.create_table(
        "trims",
        sa.Column("file", sa.Text, primary_key=True),
        sa.Column("keep", sa.Text, nullable=False),
    )
    op.create_table(
        "files",
        sa.Column("file", sa.Text, primary_key=True),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("size", sa.BigInteger, nullable=False),
        sa.Column("base", sa.Text),
        sa.Column("inherited", sa.Text, nullable=False),
    )
    op.create_index("files_by_name", "files", ["name", "size"])
    op.execute("INSERT INTO files SELECT file, name, size, NULL, '{}' FROM versions")
    op.drop_index("versions_by_size")
    op.drop_column("versions", "size")
    op.add_column("jobs", sa.Column("memory", sa.BigInteger, nullable=False, server_default="0"))
    op.add_column("jobs", sa.Column("machine", sa.Text))
    op.add_column("jobs", sa.Column("alias", sa.Text, nullable=False, server_default="live"))
    op.add_column("jobs", sa.Column("overtaken", sa.Text))
    _encoders()
    _rollouts()
    _answers()
    _traffic()
    op.create_table(
        "usages",
        sa.Column("name", sa.Text, sa.ForeignKey("names.name"), primary_key=True),
        sa.Column("digest", sa.Text, primary_key=True),
        sa.Column("usage", sa.Text, nullable=False),
        sa.Column("seen", sa.Double, nullable=False),
    )
