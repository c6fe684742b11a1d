mod drift;
mod intake;
mod samples;
