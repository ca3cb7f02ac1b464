"""Store every metric, the baseline's, and what the plots of a model's predictions need. Regression has no accuracy."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import JSONB

revision = "0010"
down_revision = "0009"

_JSON = sa.JSON(none_as_null=True).with_variant(JSONB(none_as_null=True), "postgresql")
_NEW_COLUMNS = {
    "curve_points": ("metrics", "metrics_std", "validation_metrics"),
    "experiments": ("baseline_metrics", "baseline_validation_metrics", "diagnostics"),
    "privatizations": ("diagnostics",),
    "releases": ("metrics",),
}


def upgrade() -> None:
    with op.batch_alter_table("curve_points") as table:
        for name in ("accuracy", "accuracy_std"):
            table.alter_column(name, existing_type=sa.Double, nullable=True)
    for table_name, names in _NEW_COLUMNS.items():
        for name in names:
            op.add_column(table_name, sa.Column(name, _JSON))
    op.add_column("sweeps", sa.Column("metric", sa.Text))
