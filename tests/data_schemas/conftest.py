import pytest


@pytest.fixture
def write(tmp_path):
    """Write a file under a temporary folder, from rows whose cells are divided by spaces; _ is a blank cell."""

    def write_rows(name, *rows):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        lines = ("\t".join("" if cell == "_" else cell for cell in row.split(" ")) for row in rows)
        path.write_text("\n".join(lines) + "\n", encoding="utf-8")
        return path

    return write_rows
