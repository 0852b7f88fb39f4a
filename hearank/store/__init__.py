"""The only code that knows what is on disk. `Store` is the directory; each module keeps one kind of thing in it.

hearank.db   SQLite: the evidence, corrections, what was read from each source, pins, the audit record, tasks' outcomes
telemetry/   Parquet: a file for each recent hour, compacted to one a day
health/      Parquet: the site's own scores, a file a month
models/ID/   weights and manifest.json, kept while a list uses the model or it is pinned
lists/       the daily lists, a file for each revision
current/     at most five refreshed lists
lists.json   the manifest of both kinds: each list's time, verdict and checksum
moves/       what refreshes changed at the top, a file a day
state/       the saved state, a cache that backups leave out. Delete it and restart after editing the database
published/   the top of each list as JSON and CSV, the work list and the report
*.lock       one for each kind of task. Readers and backups take none

Models and lists have checksums. Other Parquet files and the database do not, so damage that still decodes goes unseen.
Files are flushed before they are renamed, so a power cut should do no worse than a kill. That is not tested.
"""

from hearank.store.directory import FORMAT_VERSION, Store

__all__ = ["FORMAT_VERSION", "Store"]
