"""What a gateway's store holds of a user."""

from tests.support.stores import every_row, in_store


def id_of(gateway, name):
    return in_store(gateway, "SELECT id FROM users WHERE name = ?", name)[0][0]


def rows_naming(gateway, user_id):
    """By table. Found by looking in every column, so that a new table needs no change here."""
    return {
        table: found
        for table, rows in every_row(gateway).items()
        if (found := {row for row in rows if user_id in row})
    }
