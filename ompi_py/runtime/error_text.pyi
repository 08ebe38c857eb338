from ..pml.create import Pml

def describe_damage(
    hosts: list[str],
    sender: int,
    receiver: int,
    place: int,
    tag: int,
    offset: int,
    sum_sent: int,
    sum_found: int,
    retries: int,
) -> str: ...
def describe(outcome: int, pml: Pml) -> str: ...
