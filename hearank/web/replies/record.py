"""Replies that look back: the scorecard, and the impact that was measured on jobs."""

from datetime import datetime

from pydantic import BaseModel, Field

from hearank.web.replies import about


class Share(BaseModel):
    value: float = about("The figure.")
    low: float | None = about("The lower end of its 95% interval. Null if the record is too short for one.")
    high: float | None = about("The upper end.")


class Named(BaseModel):
    ranker: str = about("The ranking's short name.")
    label: str = about("Its name for people.")


class Caught(Named):
    top_5: Share = Field(alias="hit@5%", description="The share of failing hosts that were in its top 5%.")
    top_20: Share = Field(alias="hit@20%", description="The same for its top 20%.")


class WarnedBy(Named):
    top_5: Share = Field(alias="warned@5%", description="The share of failures whose host was in its newest top 5%.")
    top_1: Share = Field(alias="warned@1%", description="The same for its top 1%.")


class Warned(BaseModel):
    since: datetime = about("The first list's time.")
    until: datetime = about("The last one's.")
    failures: int = about("Between them.")
    after_refresh: int = about("Those before which the newest list was a refreshed one.")
    rankers: list[WarnedBy] = about("With refreshes, with daily lists alone, and by counting.")


class Lead(Share):
    over: str = about("The best baseline.")


class JudgedList(BaseModel):
    model_config = {"extra": "allow"}

    as_of: datetime = about("The list's time.")
    published: bool = about("Whether it was made in time for someone to act on it.")
    model: str = about("The id of its model.")
    failed: int = about("Its hosts that failed within the horizon.")


class Miss(BaseModel):
    host: str = about("Its host's name.")
    start: datetime = about("When the failure began.")
    category: str | None = about("Its cause.")
    best_rank: int = about("The host's highest place in the lists that covered it.")
    ranked: int = about("How many hosts that list ranked.")


class Decile(BaseModel):
    decile: int = about("From 1, the safest tenth, to 10.")
    rows: float = about("How many hosts of all the lists fell in it.")
    predicted: float = about("Their mean probability.")
    failed: float = about("The share of them that failed.")
    expected: float = about("How many should have failed.")
    observed: float = about("How many did.")


class Scorecard(BaseModel):
    simulated: bool = about("Whether any of its data is made up.")
    first: datetime = about("The oldest list that was judged.")
    last: datetime = about("The newest.")
    published: int = about("How many of them were made in time for someone to act on.")
    backdated: int = about("How many were made afterwards.")
    failures: int = about("Within their horizons, each once.")
    rankers: list[Caught] = about("The list, and then the baselines.")
    lead: Lead = about("Of the list over the best baseline, in the top 5%.")
    verdict: str = about("That lead, in words.")
    lists: list[JudgedList] = about("Each also has the failing hosts that each ranking caught, as in `count@5%`.")
    missed: list[Miss] = about("The failures whose host no list had in its top 5%, newest first.")
    calibration: list[Decile] = about("Predicted beside observed, by tenth of risk.")
    warned: Warned | None = about("How often the newest list had a host at its top when it failed.")
    notes: list[str] = about("What a reader must know.")


class JobFigures(BaseModel):
    jobs: int = about("How many ran. A requeued job counts once.")
    attempts: int = about("How many runs they had.")
    interruptions: float = about("Those that a host's failure ended. One may be shared among tiers.")
    host_days: float = about("Spent in jobs.")
    gpu_hours: float = about("The same, in GPU-hours.")
    gpu_hours_lost: float = about("To rolled-back work and restarts.")
    tor: float | None = about("Training overhead ratio: the share of the time that was useful.")
    ettr: float | None = about("Effective training time ratio: the same, with slow recovery counted as useful.")
    per_1000_host_days: float | None = about("The rate of interruptions.")
    per_1000_host_days_low: float | None = about("The lower end of its 95% interval.")
    per_1000_host_days_high: float | None = about("The upper end.")
    predicted_per_1000_host_days: float | None = about("The rate that the lists foretold.")
    predicted_tor: float | None = about("The TOR at that rate.")
    predicted_share: float | None = about("Of the host-days, the share for which there was a list.")


class OfSize(JobFigures):
    hosts: str = about("The range of sizes, such as `8-31`.")


class OfMonth(JobFigures):
    month: str = about("In which the attempts ended, such as `2025-03`.")


class OfTier(JobFigures):
    tier: str = about("That the hosts had when the attempts began, or `control` or `no list`.")


class Side(BaseModel):
    domains: int = about("On which jobs ran.")
    busy_host_days: float = about("Spent in those jobs.")
    interruptions: float = about("That its hosts are to blame for.")


class FairTest(BaseModel):
    steered: Side = about("The domains that hearank steers.")
    control: Side = about("Those that it leaves alone.")
    drawn: list[str] = about("The control's domains.")
    ratio: float | None = about("The steered rate of interruptions over the control's.")
    ratio_low: float | None = about("The lower end of its 95% interval.")
    ratio_high: float | None = about("The upper end.")
    decided: bool = about("Whether it can tell yet.")
    more_days: float | None = about("That it needs. Null if it has decided, or no time will do.")
    verdict: str = about("The result, in words.")


class MeasuredImpact(JobFigures):
    start: datetime = Field(alias="from", description="When the first attempt began.")
    to: datetime = about("When the last ended.")
    simulated: bool = about("Whether any of its data is made up.")
    money_lost: float = about("What the lost GPU-hours cost.")
    currency: str = about("Of that sum.")
    by_size: list[OfSize] = about("The same figures by the jobs' number of hosts.")
    by_month: list[OfMonth] = about("By month.")
    by_tier: list[OfTier] = about("By the hosts' tier.")
    fair_test: FairTest | None = about("Null unless there is a control.")
    assumed: dict[str, str] = about("What the records do not say, by name.")
    notes: list[str] = about("What a reader must know.")
