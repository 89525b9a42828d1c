"""Small results and saved policies, made without training."""

from contextlib import closing
from html.parser import HTMLParser

import numpy as np
import pytest
from gymnasium.spaces import Discrete

from flipsafe.envs import catalog
from flipsafe.policies.networks import Mlp
from flipsafe.policies.neural import NeuralPolicy, Normaliser
from flipsafe.risk.measures import Chance
from flipsafe.storage.checkpoint import POLICY, Checkpoint


class Page(HTMLParser):
    """A page's text and tags, as a browser would read them."""

    def __init__(self, folder):
        super().__init__()
        self.tags, self.words = [], []
        self.feed((folder / "report.html").read_text(encoding="utf-8").partition("<body>")[2])
        self.text = " ".join(" ".join(self.words).split())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.words.append(data)

    def all(self, name):
        return [attributes for tag, attributes in self.tags if tag == name]


@pytest.fixture
def page():
    return Page


@pytest.fixture
def steady():
    """A policy whose mean action, or whose logits, are always `action`."""

    def make(id, action):
        with closing(catalog.make_env(catalog.resolve(id), 1, np.random.SeedSequence(0))) as env:
            spaces = env.observation_space, env.action_space
        blind = Normaliser(np.array([0]), 0, np.zeros(1, np.float32), np.ones(1, np.float32))
        network = Mlp([np.zeros((1, len(action)), np.float32)], [np.array(action, np.float32)])
        if isinstance(spaces[1], Discrete):
            return NeuralPolicy(*spaces, 1, blind, network, None, np.arange(len(action)), None)
        return NeuralPolicy(*spaces, 1, blind, network, np.full(len(action), -2, np.float32), None, None)

    return make


@pytest.fixture
def saved(steady):
    def make(folder, id="Planning2D-v0", action=(0.7, 0.9)):
        folder.mkdir(parents=True, exist_ok=True)
        Checkpoint(steady(id, action), id, "native", Chance(0.1)).save(folder / POLICY)
        return str(folder)

    return make
