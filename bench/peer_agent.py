"""`peer_agent.py FRAMEWORK URL MODEL`: makes a run for each line of input, and prints its answer."""

import asyncio
import sys
from collections.abc import Awaitable, Callable

from openai import AsyncOpenAI

Ask = Callable[[str], Awaitable[str]]
INSTRUCTIONS = "You look after a home lab. Find the cause of the problem."


async def read_sensor(name: str) -> str:
    """Read a sensor now."""
    return f"{name} = 42 %"


def openai_agents(client: AsyncOpenAI, name: str) -> Ask:
    import agents

    agents.set_tracing_disabled(True)
    model = agents.OpenAIChatCompletionsModel(name, client)
    agent = agents.Agent(
        "lab", instructions=INSTRUCTIONS, model=model, tools=[agents.function_tool(read_sensor)]
    )

    async def ask(prompt: str) -> str:
        try:
            return str((await agents.Runner.run(agent, prompt)).final_output)
        except agents.MaxTurnsExceeded:
            return "stopped"

    return ask


def pydantic_ai(client: AsyncOpenAI, name: str) -> Ask:
    from pydantic_ai import Agent, UsageLimitExceeded
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    Agent.instrument_all(False)
    model = OpenAIChatModel(name, provider=OpenAIProvider(openai_client=client))
    agent = Agent(model, instructions=INSTRUCTIONS, tools=[read_sensor])

    async def ask(prompt: str) -> str:
        try:
            return (await agent.run(prompt)).output
        except UsageLimitExceeded:
            return "stopped"

    return ask


async def main(framework: str, url: str, model: str) -> None:
    build = {"openai-agents": openai_agents, "pydantic-ai": pydantic_ai}[framework]
    ask = build(AsyncOpenAI(base_url=url, api_key="none"), model)
    for prompt in sys.stdin:
        print(await ask(prompt), flush=True)


asyncio.run(main(*sys.argv[1:]))
