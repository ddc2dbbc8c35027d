"""An offloading policy that learns: an epsilon-greedy bandit for each kind of task.

It uses none of the simulator's estimates, only how earlier tasks ended.
"""

import json
import math
import random
import sys
from collections import defaultdict
from typing import Any

EXPLORE = 0.05  # the share of tasks that try any tier
STEP = 0.05  # how fast new outcomes outweigh old ones

Message = dict[str, Any]
Arm = tuple[str, int, str]


def arm(task: Message, tier: str) -> Arm:
    """Tasks are alike if their application is, and their length within a factor of four."""
    return task["application"], int(math.log(1 + task["length"], 4)), tier


def reward(outcome: Message) -> float:
    """Up to 1 for a completed task, more for a quicker one; nothing for a failure."""
    delay: float = outcome["delay"]
    return 1 / (1 + delay) if outcome["fate"] == "completed" else 0.0


class Bandit:
    def __init__(self, seed: int) -> None:
        self.chance = random.Random(seed)
        # Starting at the best possible reward makes it try every tier.
        self.value: defaultdict[Arm, float] = defaultdict(lambda: 1.0)

    def node(self, task: Message, offers: list[Message]) -> int:
        if self.chance.random() < EXPLORE:
            return self.chance.randrange(len(offers))
        values = [self.value[arm(task, offer["tier"])] for offer in offers]
        return values.index(max(values))

    def vm(self, offers: list[Message]) -> int:
        roomy = [i for i, offer in enumerate(offers) if offer["fits"]]
        return min(roomy, key=lambda i: offers[i]["running"], default=-1)

    def learn(self, task: Message, outcome: Message) -> None:
        chosen = arm(task, outcome["tier"])
        self.value[chosen] += STEP * (reward(outcome) - self.value[chosen])


def main() -> None:
    bandit = Bandit(json.loads(sys.stdin.readline())["seed"])
    for line in sys.stdin:
        message = json.loads(line)
        if message["hook"] == "node":
            print(bandit.node(message["task"], message["offers"]), flush=True)
        elif message["hook"] == "vm":
            print(bandit.vm(message["offers"]), flush=True)
        elif message["hook"] == "learn":
            bandit.learn(message["task"], message["outcome"])
        elif message["hook"] == "sync":
            print(flush=True)


if __name__ == "__main__":
    main()
