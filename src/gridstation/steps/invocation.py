"""The command line, files and variables that put one question to an agent, in a session or outside one."""

import os
from pathlib import Path

import msgspec
from msgspec import Struct

from gridstation.agents.command import ReportedUsage
from gridstation.agents.environments import AgentEnvironment
from gridstation.agents.harness import RESULT_FILE, SCHEMA_FILE, Call, merged_json
from gridstation.agents.results import result_schema
from gridstation.steps.briefs import BRIEF_FILE, USUAL_BRIEF_BYTES, Briefs


class Invocation(Struct, frozen=True):
    command: tuple[str, ...]
    inputs: dict[str, bytes]
    """The job's input files. The brief is among them, as BRIEF_FILE."""
    env: dict[str, str]


class Question(Struct, frozen=True):
    """What an agent is asked."""

    role: str
    prompt: str
    material: dict[str, object]
    """The values that the prompt is filled in with."""
    result: type
    lane: str = ""
    brief_bytes: int = USUAL_BRIEF_BYTES


def invocation(briefs: Briefs, environment: AgentEnvironment, call: Call, question: Question) -> Invocation:
    """Write the brief and the result's schema, and return them with the command that starts the agent."""
    harness = environment.harness
    files = Path(call.files)
    result_file = files / RESULT_FILE if harness.answers_in == "file" else None
    values = {"resumed": bool(call.resume), "result_file": result_file} | question.material
    brief = briefs.write(question.prompt, files, values, question.brief_bytes)
    text = brief.text
    if call.schema and harness.answers_in == "message":
        text += "\n" + briefs.write("answer", files, {"schema": msgspec.json.encode(call.schema).decode()}).text
    if "@" in text and harness.escapes_at_signs:
        text = briefs.write("escaped", files, {}).text + "\n" + text.replace("@", "\\@")
    launch = launch_invocation(environment, call, question.role, question.lane)
    schema = result_schema(question.result)
    schema["properties"]["usage"] = result_schema(ReportedUsage)
    inputs = {**brief.files, **launch.inputs, BRIEF_FILE: text.encode(), SCHEMA_FILE: msgspec.json.encode(schema)}
    return Invocation(launch.command, inputs, launch.env)


def launch_invocation(environment: AgentEnvironment, call: Call, role: str, lane: str) -> Invocation:
    """Return the part of an invocation that depends on the machine where the agent runs. It has no brief."""
    launch = environment.harness.launch(call)
    files = Path(call.files)
    protocol = {
        "GRID_ROLE": role,
        "GRID_LANE": lane,
        "GRID_MODEL": call.model,
        "GRID_RESULT": str(files / RESULT_FILE),
        "GRID_RESULT_SCHEMA": str(files / SCHEMA_FILE),
    }
    present = {**os.environ, **environment.env}
    merged = {name: merged_json(name, present.get(name, ""), ours) for name, ours in launch.json_env.items()}
    return Invocation(
        (*environment.command, *environment.seat_options.driven_args, *launch.arguments),
        launch.files,
        {**environment.env, **launch.env, **merged, **protocol},
    )
