"""The first pack of every station. To add a built-in part, write its module and give it a line here."""

from gridstation.extension.pack import Pack
from gridstation.packs.registry import BUILT_IN_PACK
from gridstation.skills.built_in import ASSETS

BUILT_IN = Pack(
    name=BUILT_IN_PACK,
    capabilities={
        "check.intake": "gridstation.steps.screening.intake:intake",
        "git.workspace": "gridstation.steps.make_worktree:MakeWorktree",
        "agent.readiness": "gridstation.steps.screening.readiness:GradeReadiness",
        "route.readiness": "gridstation.steps.grading:ReadinessRoute",
        "discovery.gather": "gridstation.steps.discovery.gather:Gather",
        "agent.lens": "gridstation.steps.discovery.lenses:Lens",
        "route.discovery": "gridstation.steps.discovery.lenses:DiscoveryRoute",
        "agent.specify": "gridstation.steps.spec.steps:Specify",
        "check.spec": "gridstation.steps.spec.steps:SpecValidation",
        "agent.spec-critic": "gridstation.steps.spec.steps:SpecCritic",
        "route.spec": "gridstation.steps.grading:SpecRoute",
        "agent.build": "gridstation.steps.build:Build",
        "git.revert": "gridstation.steps.revert:Revert",
        "check.scan": "gridstation.steps.checks.scan:Scan",
        "check.hooks": "gridstation.steps.checks.hooks:CommitHooks",
        "check.plan": "gridstation.steps.validation:Validation",
        "check.doc-paths": "gridstation.steps.checks.doc_paths:DocPaths",
        "check.findings": "gridstation.steps.review.findings:ConfirmedFindings",
        "check.base-tests": "gridstation.steps.checks.base_tests:BaseTests",
        "check.proof": "gridstation.steps.checks.proof:Prove",
        "check.untested": "gridstation.steps.checks.untested:FindUntested",
        "compute.run": "gridstation.steps.compute.step:RunCommand",
        "agent.critic": "gridstation.steps.review.critic:Critic",
        "route.code": "gridstation.steps.review.route:CodeRoute",
        "check.protected": "gridstation.steps.checks.protected:ProtectedPaths",
        "agent.describe": "gridstation.steps.pulls.describe:Describe",
        "git.rebase": "gridstation.steps.landing:Rebase",
        "git.deliver": "gridstation.steps.landing:Deliver",
    },
    harnesses={
        "claude": "gridstation.agents.claude:ClaudeHarness",
        "codex": "gridstation.agents.codex:CodexHarness",
        "opencode": "gridstation.agents.opencode:OpencodeHarness",
        "gemini": "gridstation.agents.gemini:GeminiHarness",
    },
    deliveries={
        "branch": "gridstation.steps.deliveries.branch:BranchDelivery",
        "merge": "gridstation.steps.deliveries.merge:MergeDelivery",
        "pr": "gridstation.steps.deliveries.pull_request:PullRequestDelivery",
    },
    forges={
        "github": "gridstation.forge.github:GitHub",
        "gitlab": "gridstation.forge.gitlab:GitLab",
        "gitea": "gridstation.forge.gitea:Gitea",
        "forgejo": "gridstation.forge.gitea:Gitea",
    },
    # In the order in which `grid filing` prints them.
    filing_checks={
        "driveable_type": "gridstation.ops.filing.checks:driveable_type",
        "validation_plan": "gridstation.ops.filing.checks:validation_plan",
        "acceptance_criteria": "gridstation.ops.filing.checks:acceptance_criteria",
        "dependencies": "gridstation.ops.filing.checks:known_dependencies",
        "validation_plan_syntax": "gridstation.ops.filing.checks:plan_syntax",
        "validation_plan_portability": "gridstation.ops.filing.checks:plan_portability",
        "repo_relative_paths": "gridstation.ops.filing.checks:repo_relative_paths",
        "bead_references": "gridstation.ops.filing.checks:bead_references",
        "release_versions": "gridstation.ops.filing.checks:release_versions",
        "decision_references": "gridstation.ops.filing.checks:decision_references",
        "no_corrupting_text": "gridstation.ops.filing.checks:no_corrupting_text",
    },
    assets=ASSETS,
)
