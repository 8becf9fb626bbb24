"""What befalls the station's process and its machine. Each takes the run."""

from gridstation.runtime.jobs import Exit

DAY = 24 * 3600


def kill(run):
    run.stop("killed")


def kill_in_mid_effect(run):
    run.dies_in = run.chance.randrange(8)


def reboot(run):
    run.stop("killed by a reboot")
    for process in list(run.world.runner.alive.values()):
        run.world.runner.end(process, Exit("lost"))


def leave(run):
    if run.loop:
        run.loop.exit_mode = run.chance.choice(["down", "leave", "reload"])
        run.rest = None
        run.world.note("station", f"is told: {run.loop.exit_mode}")
        run.world.ring()


def fail_a_ledger_write(run):
    run.station.ledger.database.fails_in = run.chance.randrange(8)


def store_outage(run):
    name = run.chance.choice(list(run.world.stores))
    store = run.world.stores[name]
    store.down = not store.down and run.chance.random() < 0.5
    run.world.note("fault", f"the store of {name} is {'down' if store.down else 'up'}")


def slow_worker(run):
    if run.loop and run.threads.waiting:
        run.threads.slow.append(run.threads.waiting.pop())
        run.world.note("fault", "a worker is slow to begin")


def clock_jump(run):
    jump = run.chance.choice([-400 * DAY, -DAY, -3600, -5, 5, 3600, DAY, 400 * DAY])
    run.world.skew += jump
    run.world.note("fault", f"the clock jumps by {jump} s")
    # A real station that has a timer looks at the clock twice a minute.
    if run.timers():
        run.world.ring()


FAULTS = {
    kill: 2,
    kill_in_mid_effect: 4,
    reboot: 1,
    leave: 2,
    fail_a_ledger_write: 2,
    store_outage: 3,
    slow_worker: 6,
    clock_jump: 2,
}
