"""The console's own pages. The site guards each, and names it `admin:NAME`."""

from agentsite.console.approvals import deciding, inbox
from agentsite.console.live import controls

PAGES = [
    ("approvals/", inbox.inbox, "console_inbox"),
    ("approvals/count/", inbox.count, "console_count"),
    ("approvals/several/", deciding.decide_several, "console_decide_several"),
    ("approvals/<slug:pk>/", deciding.approval, "console_approval"),
    ("approvals/<slug:pk>/conversation/", inbox.conversation, "console_conversation"),
    ("live/<int:pk>/state/", controls.state, "console_state"),
    ("live/<int:pk>/control/", controls.control, "console_control"),
]
