from hearank.settings.section import Section


class ImpactSettings(Section):
    pass
