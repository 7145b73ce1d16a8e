"""Run the official MCP conformance suite against a real gateway, for both revisions.

It fails if a check fails that known_failures.py does not list, or if a listed one passes.
"""

import asyncio
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml

from tests.conformance.known_failures import KNOWN_FAILURES
from tests.conformance.plugin import PIXEL
from tests.conformance.proxy import with_key
from tests.support import node
from toolcrib_worker.testing import LocalGateway

SUITE = node.PROJECT / "node_modules" / "@modelcontextprotocol" / "conformance"
PROMPTS = {
    "test_simple_prompt": "This is a simple prompt for testing.",
    "test_prompt_with_arguments": "Prompt with arguments: arg1='{{arg1}}', arg2='{{arg2}}'",
    "test_input_required_result_prompt": "Use this context: {{context}}",
}


def furnish(gateway, key):
    with gateway.client(key, session=False) as crib:
        settings = {"gateway": gateway.address, "key": key}
        configured = crib.toolkits.configure("suite", settings, scope="user")
        assert configured.status == "ok", configured.message
        text = "This is the content of the static text resource."
        crib.resources.add("test://static-text", text, description="Text.")
        crib.resources.add("test://static-binary", PIXEL, description="Red.", mime_type="image/png")
        for name, template in PROMPTS.items():
            crib.prompts.add(name, template, description="For the suite.")


def scenarios_of(revision):
    """Those that the revision requires, and the others that apply to it, without extensions."""
    listed = yaml.safe_load((SUITE / "requirements" / f"{revision}.yaml").read_text("utf-8"))
    unscored = [each for each in listed["not_scored"] if each["leg"] == "server"]
    return listed["server"], [
        each["scenario"] for each in unscored if each["reason"] != "extension"
    ]


async def checks_of(url, revision):
    with tempfile.TemporaryDirectory() as folder:
        arguments = ["server", "--url", url, "--requirements", revision, "--output-dir", folder]
        suite = await asyncio.create_subprocess_exec(
            *node.command("conformance"), *arguments, stdout=subprocess.DEVNULL
        )
        await suite.wait()
        return {
            re.fullmatch(r"server-(.*)-\d{4}-\d\d-\d\dT.*", file.parent.name)[1]: json.loads(
                file.read_text("utf-8")
            )
            for file in Path(folder).rglob("checks.json")
        }


def judge(revision, checks):
    """Print the score, and return what is not as expected."""
    required, others = scenarios_of(revision)
    known = KNOWN_FAILURES[revision]
    failures = {
        f"{scenario}:{check['id']}": check.get("errorMessage", "")
        for scenario in required + others
        for check in checks.get(scenario) or [{"id": "ran", "status": "FAILURE"}]
        if check["status"] in ("FAILURE", "WARNING")
    }
    failed = {name.partition(":")[0] for name in failures}
    scores = (f"{len(set(group) - failed)} of {len(group)}" for group in (required, others))
    print("{}: {} required scenarios pass, and {} others.".format(revision, *scores))
    for name in sorted(failures.keys() & known.keys()):
        print(f"  {name}: {known[name]}")
    return [
        *(
            f"{revision} {name} failed: {why}"
            for name, why in failures.items()
            if name not in known
        ),
        *(f"{revision} {name} is listed, and passes." for name in known if name not in failures),
    ]


async def run(gateway, key):
    async with with_key(gateway.http_url, key) as url:
        return [
            surprise
            for revision in KNOWN_FAILURES
            for surprise in judge(revision, await checks_of(f"{url}/mcp", revision))
        ]


def main():
    node.require()
    with LocalGateway(plugins=[Path(__file__).with_name("plugin.py")]) as gateway:
        key = gateway.add_user("suite", "admin")
        furnish(gateway, key)
        surprises = asyncio.run(run(gateway, key))
    if "Traceback" in gateway.log:
        surprises.append(f"The gateway logged a failure:\n{gateway.log}")
    sys.exit("\n".join(surprises) or None)


main()
