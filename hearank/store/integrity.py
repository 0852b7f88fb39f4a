"""Looking for damage in everything that the store keeps."""

from itertools import chain

from hearank.core import StoreError
from hearank.store import lists, models, site_scores, telemetry
from hearank.store.directory import DATABASE, Store


def find_damage(store: Store) -> list[str]:
    """A message for each damaged file, which names it and says how to mend it."""
    with store.reading() as connection:
        (verdict,) = connection.execute("PRAGMA quick_check(1)").fetchone()
    damage = [] if verdict == "ok" else [f"{store.path / DATABASE} is damaged: {verdict}. Restore a backup."]
    for look in (_damaged_lists, models.damaged_models, telemetry.damaged_telemetry, site_scores.damaged_site_scores):
        try:
            damage += look(store)
        except StoreError as error:  # one folder that cannot be read must not hide the others' damage
            damage.append(str(error))
    return damage


def _damaged_lists(store: Store) -> list[str]:
    damage = []
    for path in chain.from_iterable(lists.list_files(store).values()):
        try:
            lists.read_file(path)
        except StoreError as error:
            damage.append(str(error))
    return damage
