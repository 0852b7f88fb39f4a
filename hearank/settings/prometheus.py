from hearank.settings.section import Section


class PrometheusSettings(Section):
    pass
