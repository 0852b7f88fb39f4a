"""Looking for damage in everything that the store keeps."""

from hearank.core import StoreError
from hearank.store import lists, models, site_scores, telemetry
from hearank.store.directory import DATABASE, Store


def find_damage(store: Store) -> list[str]:
    """A message for each damaged file, which names it and says how to mend it."""
    with store.reading() as connection:
        (verdict,) = connection.execute("PRAGMA quick_check(1)").fetchone()
    damage = [] if verdict == "ok" else [f"{store.path / DATABASE} is damaged: {verdict}. Restore a backup."]
    for as_of in lists.list_times(store):
        try:
            lists.read_list(store, as_of)
        except StoreError as error:
            damage.append(str(error))
    return (
        damage
        + models.damaged_models(store)
        + telemetry.damaged_telemetry(store)
        + site_scores.damaged_site_scores(store)
    )
