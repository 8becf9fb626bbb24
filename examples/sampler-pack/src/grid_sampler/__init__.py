"""One part of each kind. Each is one module, and one line here."""

from grid_sampler.verb import patches
from gridstation import Circuit, Pack, Step

PACK = Pack(
    name="sampler",
    capabilities={"migrations": "grid_sampler.agent_step:ReviewMigrations"},
    harnesses={"acme": "grid_sampler.harness:Acme"},
    deliveries={"patch": "grid_sampler.delivery:PatchFile"},
    forges={"folder": "grid_sampler.forge:FolderForge"},
    filing_checks={"steps_to_reproduce": "grid_sampler.filing_check:steps_to_reproduce"},
    commands=[patches],
    # A step runs only where a circuit puts it.
    circuits=[
        Circuit(
            name="careful",
            extends="quick",
            steps=[Step(name="migrations", capability="migrations", after="validation")],
        )
    ],
)
