from axe_playwright_python.sync_playwright import Axe

# To preload, axe would add inline styles, which the Content-Security-Policy reports.
OPTIONS = {"resultTypes": ["violations"], "preload": False}


def serious_violations(page):
    """What axe finds serious or critical on the page as it is now."""
    return [
        (violation["id"], node["html"])
        for violation in Axe().run(page, options=OPTIONS).response["violations"]
        for node in violation["nodes"]
        if violation["impact"] in ("serious", "critical")
    ]
