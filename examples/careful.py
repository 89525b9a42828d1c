"""A policy written by hand, for the cart of corridor.py: slow down for the ice.

cd examples && flipsafe evaluate checkpoint=careful:act env=gym env.id=corridor:Corridor-v0 risk=chance
"""


def act(obs):
    position, speed = obs
    wanted = 0.45 if 0.3 < position < 0.7 else 1.0
    return [5 * (wanted - speed)]  # flipsafe clips the throttle to the action space
