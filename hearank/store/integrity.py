"""Looking for damage in everything that the store keeps."""

from hearank.store import manifest, models, moves, site_scores, standing, telemetry
from hearank.store.damage import read_sound
from hearank.store.directory import DATABASE, Store


def find_damage(store: Store) -> list[str]:
    """A message for each damaged file, which names it and says how to mend it."""
    with store.reading() as connection:
        (verdict,) = connection.execute("PRAGMA quick_check(1)").fetchone()
    damage = [] if verdict == "ok" else [f"{store.path / DATABASE} is damaged: {verdict}. Restore a backup."]
    looks = (
        manifest.damaged_lists,
        moves.damaged_moves,
        models.damaged_models,
        telemetry.damaged_telemetry,
        site_scores.damaged_site_scores,
        standing.damaged_imports,
    )
    # One folder that cannot be read must not hide the others' damage.
    for messages in read_sound(lambda look: look(store), looks, damage.append):
        damage += messages
    return damage
