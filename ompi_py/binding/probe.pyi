from typing import final

@final
class Message: ...
