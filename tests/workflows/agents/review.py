"""A graph with a join, a cycle, a node that loops on itself, a nested graph and an approval."""

from runtime import END, START, Approval, Chain, Graph, tool


@tool(approval=Approval(by="user"))
def publish(text: str) -> str:
    """Needs the user's approval."""
    return f"published {text}"


def measure(text: str) -> int:
    if "boom" in text:
        raise ValueError("It cannot be measured.")
    return len(text)


graph = Graph("review")
graph.add_node("tidy", Chain("tidying", str.strip, str.lower))
graph.add_node("measure", measure)
graph.add_node("merge", lambda both: both["tidy"])
graph.add_node("stress", lambda text: f"{text}!")
graph.add_node("judge", lambda text: text)
graph.add_node("publish", publish)
graph.add_edge(START, "tidy")
graph.add_edge(START, "measure")
graph.add_edge(["tidy", "measure"], "merge")
graph.add_edge("merge", "stress")
graph.add_branch("stress", lambda text: "judge" if text.endswith("!!") else "stress", ["judge", "stress"])
graph.add_branch("judge", lambda text: "publish" if text.endswith("!!!") else "stress", ["publish", "stress"])
graph.add_edge("publish", END)
root_agent = graph.compile()
