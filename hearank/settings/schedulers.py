from hearank.settings.section import Section


class ServeSettings(Section):
    pass


class SyncSettings(Section):
    pass
