//! Decides, from the plan alone, what a process should be doing.

use foldline_engine::Result;
use foldline_postgres::control::{Action, GenerationPlan, GenerationState as State, LanePlan, Plan, Request};
use foldline_projection::Lane;
use foldline_service::Shutdown;

use super::Job;

/// The numbers are generations. A task whose fields change is another task, so it starts afresh.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Task {
    /// Follow this process's share of a topic. Every replica does this; the keeper does the rest.
    Consume {
        generation: u64,
        lane: Lane,
        seated_at: u64,
    },
    /// Follow the store, for ever or until the topic can take over.
    Tail {
        generation: u64,
        lane: Lane,
        until: Option<u64>,
    },
    /// Keep the sink in line with the generations, and look out for loss.
    Watch {
        generation: u64,
        among: Vec<(u64, State)>,
    },
    /// Show other installations that this one is alive, while it may do nothing else.
    KeepClaims,
    Fill(u64),
    Verify(u64),
    /// Compare with the serving generation, and wait for an operator.
    Hold {
        generation: u64,
        serving: u64,
    },
    Switch {
        generation: u64,
        serving: u64,
    },
    /// Let the serving generation go on, as this one is not ready after all.
    StepBack(u64),
    WantTopics(u64, bool),
    /// Start the move to this process's version, or end a move away from it.
    Adopt,
    Answer {
        request: Request,
        generations: Vec<u64>,
    },
}

impl Task {
    pub fn stops_by_itself(&self) -> bool {
        matches!(self, Self::Consume { .. } | Self::Tail { .. })
    }
}

impl Job {
    pub(super) async fn perform(&self, task: &Task, stop: &Shutdown) -> Result<()> {
        self.claim().await?;
        match *task {
            Task::Consume { generation, lane, .. } => self.consume(generation, lane, stop).await,
            Task::Tail { generation, lane, until } => self.tail(generation, lane, until, stop).await,
            Task::Watch { generation, .. } => self.watch(generation).await,
            Task::KeepClaims => self.keep_claims().await,
            Task::Fill(generation) => self.fill(generation).await,
            Task::Verify(generation) => self.verify_new(generation).await,
            Task::Hold { generation, serving } => self.hold(generation, serving).await,
            Task::Switch { generation, serving } => self.switch(generation, serving).await,
            Task::StepBack(generation) => self.control.set_switching(generation, false).await,
            Task::WantTopics(generation, wanted) => self.control.want_topics(generation, wanted).await,
            Task::Adopt => self.adopt().await,
            Task::Answer { ref request, ref generations } => self.answer(request, generations).await,
        }
    }
}

pub(super) fn wanted(job: &Job, plan: &Plan) -> Vec<Task> {
    let Some(serving) = plan.generations.iter().find(|each| each.state == State::Serving).filter(|_| !plan.rolled_back)
    else {
        return vec![Task::KeepClaims];
    };
    let mut tasks = Vec::new();
    let candidate = plan.generations.iter().find(|each| !matches!(each.state, State::Serving | State::Retired));
    let is_mine = |generation: &&GenerationPlan| generation.version == job.version() && !generation.void;
    let may_write = |generation: &&GenerationPlan| is_mine(generation) && !plan.paused && !generation.halted;

    let fenced = candidate.is_some_and(|candidate| candidate.state == State::Switching);
    if may_write(&serving) && !fenced {
        tasks.extend(serving.lanes.iter().filter_map(|lane| follow_serving(job, plan.keeper, serving.number, lane)));
    }
    if !plan.keeper {
        return tasks;
    }

    let among = Vec::from_iter(plan.generations.iter().map(|each| (each.number, each.state)));
    let mine = Vec::from_iter([serving].into_iter().chain(candidate).filter(is_mine));
    tasks.extend(mine.iter().map(|each| Task::Watch { generation: each.number, among: among.clone() }));
    if !plan.outranked && candidate.map_or(!is_mine(&serving), |candidate| !is_mine(&candidate)) {
        tasks.push(Task::Adopt);
    }
    if is_mine(&serving) {
        if serving.lanes.iter().any(|lane| lane.wants_topic != job.servers.has_kafka()) {
            tasks.push(Task::WantTopics(serving.number, job.servers.has_kafka()));
        }
        let generations = Vec::from_iter(mine.iter().map(|each| each.number));
        // A retry is what lets a halted fill go on.
        let is_due = |request: &&Request| !fenced && (!serving.filling || matches!(request.action, Action::Retry(_)));
        let answerable = plan.requests.iter().filter(is_due);
        tasks.extend(
            answerable.map(|request| Task::Answer { request: request.clone(), generations: generations.clone() }),
        );
    }
    if may_write(&serving) && !fenced {
        tasks.extend(make_whole(serving));
    }
    match candidate.filter(is_mine) {
        Some(next) if next.state == State::Switching && (next.filling || next.halted) && !job.in_place() => {
            tasks.push(Task::StepBack(next.number));
        }
        Some(next) if may_write(&next) => tasks.extend(build(job, next, serving.number)),
        _ => {}
    }
    tasks
}

fn follow_serving(job: &Job, keeper: bool, generation: u64, plan: &LanePlan) -> Option<Task> {
    let lane = plan.lane;
    match plan.seated_at {
        _ if !plan.wants_topic => keeper.then_some(Task::Tail { generation, lane, until: None }),
        // The relay has yet to open the topic.
        None => None,
        Some(seated_at) if plan.position < seated_at => {
            keeper.then_some(Task::Tail { generation, lane, until: Some(seated_at) })
        }
        Some(seated_at) => {
            let takes_lane = job.servers.has_kafka() && job.settings.lane.is_none_or(|only| only == lane);
            takes_lane.then_some(Task::Consume { generation, lane, seated_at })
        }
    }
}

fn make_whole(generation: &GenerationPlan) -> Option<Task> {
    match generation {
        GenerationPlan { filling: true, .. } => Some(Task::Fill(generation.number)),
        GenerationPlan { verified: false, .. } => Some(Task::Verify(generation.number)),
        _ => None,
    }
}

/// A generation that is not serving reads the store, so it needs neither the relay nor a consumer group.
fn build(job: &Job, next: &GenerationPlan, serving: u64) -> Vec<Task> {
    let generation = next.number;
    if job.in_place() {
        return vec![Task::Switch { generation, serving }];
    }
    let tails =
        Lane::ALL.into_iter().filter(|_| !next.filling).map(|lane| Task::Tail { generation, lane, until: None });
    let finish = match next {
        GenerationPlan { state: State::Held, .. } => None,
        GenerationPlan { hold: true, .. } => Some(Task::Hold { generation, serving }),
        _ => Some(Task::Switch { generation, serving }),
    };
    tails.chain(make_whole(next).or(finish)).collect()
}
