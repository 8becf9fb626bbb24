"""grid restore"""

from shlex import join, quote

import click

from gridstation.base.text import listed, local_time
from gridstation.cli.options import current_home, loader, report_options
from gridstation.cli.output import dim, heading, indented, report, say
from gridstation.engine import control
from gridstation.ops import restoring

_LOST_WITH = {
    "ledger": "approvals, pauses, gates and sessions. What was spent since is not counted against the budgets",
    "work store": "beads that were filed, and edits, dependencies and closings",
}


@click.command()
@click.option("--without-backup", is_flag=True, help="Go on with an empty file, or with the ledger begun since.")
@report_options
def restore(without_backup: bool) -> None:
    """Put back a damaged or deleted ledger or embedded store from its latest sound backup.

    It stops the station, keeps the damaged file aside, and holds every bead that it affects until you ask again.
    """
    station = loader()(current_home()).station
    done = restoring.restore(station, without_backup=without_backup)
    if done.paused:
        # A new station, since the first may have the damaged file open.
        control.await_suspensions(loader()(current_home()).station)
    report(done, _render)


def _render(done: restoring.Restoration) -> None:
    if not done.files:
        say("The ledger and the embedded stores are sound, so nothing was restored.")
        return
    if done.stopped_pid:
        say(f"Stopped the station, pid {done.stopped_pid}.")
    for file in done.files:
        if file.backup_at is None:
            say(f"The {file.label} at {file.path} goes on without what it held before.")
        else:
            say(f"Restored the {file.label} at {file.path} as it was at {local_time(file.backup_at)}.")
            indented(f"Whatever came after that is lost: {_LOST_WITH[file.label]}.")
        if file.kept_in:
            indented(f"What was taken out of use is kept in {file.kept_in}", faint=True)
    if done.closed:
        say(f"Closed {listed(done.closed)}, which landed after the backup.")
    if done.missing:
        say(f"The backup lacks {listed(done.missing, len(done.missing))}. File what you still want again.")
    if done.paused or done.unapproved:
        heading("Held until you ask, so that nothing is paid for or landed twice")
    for bead in done.paused:
        indented(f"grid resume {quote(bead)}")
    if done.unapproved:
        indented(f"grid approve {join(done.unapproved)}")
    if done.forgotten:
        heading("Folders of sessions that the ledger does not know, which may hold work")
        indented("\n".join(done.forgotten))
    say()
    say(dim("Start the station with: grid up"))
