"""`muster demo`: the story, on a sandbox of its own."""

from muster.cli import terminal
from muster.sandbox import story
from muster.sandbox.narrator import Narrator
from muster.sandbox.session import run_sandbox


def command() -> None:
    """Watch live profiles, a gang and a preemption on a throwaway cluster. Takes under a minute."""
    terminal.say("Starting a real Kubernetes control plane with simulated nodes, and muster...")
    run_sandbox(story.NODES, lambda sandbox: story.tell(Narrator(sandbox.client, terminal.stdout)))
