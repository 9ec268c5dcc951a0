from axe_playwright_python.sync_playwright import Axe


def serious_violations(page):
    """What axe finds serious or critical on the page as it is now."""
    return [
        (violation["id"], node["html"])
        for violation in Axe().run(page).response["violations"]
        for node in violation["nodes"]
        if violation["impact"] in ("serious", "critical")
    ]
