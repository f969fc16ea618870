//! Listens to one captured process: answers its questions, and gathers each launch's events until it has finished.

use std::{io::BufReader, os::unix::net::UnixStream, path::PathBuf, sync::Arc};

use crossbeam::channel::Sender;
use hashbrown::HashMap;

use super::{
    arrays::Allocations,
    choice::{Choice, Filters, Verdict},
    code::cubin::{self, Facts},
    event::RingEvent,
    message::{Answer, Message, Subject},
    order::Order,
    recording::{Function, Recording},
};
use crate::{
    Error, Result,
    text::{counted, excerpt},
    trace::Launch,
};

pub(super) enum News {
    Finished(Box<Recording>),
    Listed(Listed),
    Warning(String),
    Failure(Error),
}

/// A launch that passed the filters.
pub(crate) struct Listed {
    pub process: usize,
    pub number: u64,
    pub launch: Launch,
}

/// What all processes share.
pub(super) struct Setting {
    pub filters: Filters,
    /// Without it, launches are only listed.
    pub nvdisasm: Option<PathBuf>,
    pub folder: PathBuf,
}

struct Module {
    file: PathBuf,
    kernels: HashMap<String, Facts>,
    functions: HashMap<String, Arc<Function>>,
}

#[derive(Default)]
struct Ring {
    /// The start of an event whose end has not come.
    rest: Vec<u64>,
    /// By tag, each with its number.
    running: HashMap<u64, (u64, Box<Recording>)>,
}

struct Process<'a> {
    index: usize,
    setting: &'a Setting,
    socket: &'a UnixStream,
    news: &'a Sender<News>,
    choice: Choice,
    modules: HashMap<u64, Module>,
    /// The launch last asked about, with its number and module.
    asked: (u64, u64, Launch),
    copies: Vec<[u64; 2]>,
    allocations: Arc<Allocations>,
    rings: HashMap<u64, Ring>,
    order: Order<Box<Recording>>,
}

/// Returns when the process has gone. If it returns sooner, the process runs on untraced.
pub(super) fn listen(index: usize, socket: &UnixStream, setting: &Setting, news: &Sender<News>) -> Result<()> {
    let mut process = Process {
        index,
        setting,
        socket,
        news,
        choice: Choice::new(setting.filters.clone()),
        modules: HashMap::new(),
        asked: (0, 0, Launch::new("", [1; 3], [1; 3])),
        copies: Vec::new(),
        allocations: Arc::default(),
        rings: HashMap::new(),
        order: Order::new(setting.filters.warm_up),
    };
    let (mut input, mut message) = (BufReader::new(socket), Message::default());
    while let Some(subject) = message.read(&mut input) {
        process.take(subject, &message)?;
    }
    let (finished, lost) = process.order.close();
    let lost = (lost > 0)
        .then(|| News::Warning(format!("{} had not finished when the program ended", counted(lost as u64, "kernel"))));
    finished.into_iter().map(News::Finished).chain(lost).try_for_each(|item| tell(news, item))
}

fn tell(news: &Sender<News>, item: News) -> Result<()> {
    news.send(item).map_err(|_| Error::interrupted())
}

impl Process<'_> {
    fn take(&mut self, subject: Subject, message: &Message) -> Result<()> {
        match subject {
            Subject::Forecast => self.forecast(message.first::<1>()[0], &message.text()),
            Subject::Question => {
                let [number, module, sizes @ ..] = message.first::<8>();
                let [grid, block] = [0, 3].map(|first| std::array::from_fn(|axis| sizes[first + axis] as u32));
                self.asked = (number, module, Launch::new(message.text(), grid, block));
                self.decide()?;
            }
            Subject::Code => self.add_module(message)?,
            Subject::Launch => self.start(message.first()),
            Subject::Words => self.gather(message.first::<1>()[0], message.words())?,
            Subject::Allocated => {
                let [address, bytes] = message.first();
                Arc::make_mut(&mut self.allocations).add(address, bytes);
            }
            Subject::Copied => self.copies = message.numbers.as_chunks().0.to_vec(),
            Subject::RangeOpened => self.choice.change_range(&message.text(), 1),
            Subject::RangeClosed => self.choice.change_range(&message.text(), -1),
            Subject::Profiling => self.choice.is_profiling = message.first() == [1],
            Subject::Failure => tell(self.news, News::Warning(excerpt(&message.text(), 200)))?,
        }
        Ok(())
    }

    /// A process that has gone needs no answer.
    fn answer(&mut self, answer: Answer, next_number: u64, arguments: std::ops::Range<usize>) {
        _ = answer.send(self.choice.quiet_until(next_number), arguments, &mut self.socket);
    }

    fn forecast(&mut self, number: u64, name: &str) {
        let answer = match self.choice.judge(number, name) {
            Verdict::Never => Answer::SkipFunction,
            _ if self.setting.nvdisasm.is_none() => Answer::Skip,
            _ if number == u64::MAX && self.choice.may_trace(name) => Answer::Trace,
            Verdict::Skip => Answer::Skip,
            _ => Answer::Trace,
        };
        self.answer(answer, number, 0..0);
    }

    fn decide(&mut self) -> Result<()> {
        let (number, module, ref mut launch) = self.asked;
        let (verdict, mut arguments) = (self.choice.judge(number, &launch.name), 0..0);
        launch.marks.warm_up = verdict == Verdict::WarmUp;
        let answer = match (verdict, &self.setting.nvdisasm, self.modules.get_mut(&module)) {
            (Verdict::Never, ..) => Answer::SkipFunction,
            (Verdict::Chosen, None, _) => {
                tell(self.news, News::Listed(Listed { process: self.index, number, launch: launch.clone() }))?;
                Answer::Skip
            }
            (Verdict::Skip, ..) | (_, None, _) => Answer::Skip,
            (.., None) => Answer::SendCode,
            (_, Some(nvdisasm), Some(module)) if module.kernels.contains_key(&launch.name) => {
                let facts = &module.kernels[&launch.name];
                arguments = facts.arguments.clone();
                module.functions.entry_ref(&launch.name).or_insert_with(|| {
                    let function = Arc::new(Function::new(
                        launch.name.clone(),
                        facts.clone(),
                        nvdisasm.clone(),
                        module.file.clone(),
                    ));
                    // It can be disassembled while it runs.
                    if let Some(function) = (verdict == Verdict::Chosen).then(|| function.clone()) {
                        std::thread::spawn(move || _ = function.code());
                    }
                    function
                });
                Answer::Trace
            }
            _ => {
                let name = excerpt(&launch.plain_name(), 60);
                tell(
                    self.news,
                    News::Warning(format!("{name} was not traced, since the driver did not hand over its code")),
                )?;
                Answer::Skip
            }
        };
        self.answer(answer, number.saturating_add(1), arguments);
        Ok(())
    }

    fn add_module(&mut self, message: &Message) -> Result<()> {
        let ([id], cubin) = (message.first(), message.bytes());
        let file = self.setting.folder.join(format!("{}-{id}.cubin", self.index));
        std::fs::write(&file, cubin).map_err(|cause| Error::writing(&file, cause))?;
        self.modules
            .insert(id, Module { file, kernels: cubin::kernels(cubin).unwrap_or_default(), functions: HashMap::new() });
        self.decide()
    }

    fn start(&mut self, [ring, tag, entry, device, stream, cluster @ ..]: [u64; 8]) {
        let (number, module, mut launch) = self.asked.clone();
        let Some(function) = self.modules.get(&module).and_then(|module| module.functions.get(&launch.name)) else {
            return;
        };
        let cluster = cluster.map(|size| (size as u32).max(1));
        if cluster != [1; 3] {
            launch
                .notes
                .push("Its clusters are not modelled: blocks are placed one by one, and share no memory.".into());
            launch.marks.cycles_guessed = true;
        }
        launch.stream = Some(stream);
        self.order.start(number, !launch.marks.warm_up);
        let mut recording = Box::new(Recording::new(launch, function.clone(), entry));
        (recording.cluster, recording.origin) = (cluster, (self.index, device));
        (recording.copies, recording.allocations) = (std::mem::take(&mut self.copies), self.allocations.clone());
        self.rings.entry(ring).or_default().running.insert(tag, (number, recording));
    }

    fn gather(&mut self, ring: u64, words: &[u64]) -> Result<()> {
        let Ring { rest, running } = self.rings.entry(ring).or_default();
        rest.extend_from_slice(words);
        let mut unread = &rest[..];
        while let Some(event) = RingEvent::take(&mut unread) {
            let Some((_, recording)) = running.get_mut(&event.tag()) else { continue };
            recording.add(event)?;
            if recording.is_finished()
                && let Some((number, mut recording)) = running.remove(&event.tag())
            {
                recording.events.finish()?;
                self.order
                    .finish(number, recording)
                    .into_iter()
                    .try_for_each(|ready| tell(self.news, News::Finished(ready)))?;
            }
        }
        rest.drain(..rest.len() - unread.len());
        Ok(())
    }
}
