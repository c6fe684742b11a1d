//! The library's enums as values of flags. They are here so that only `cli` needs clap.

use clap::ValueEnum;
use clap::builder::PossibleValue;

use crate::keys::credential::Role;
use crate::protocol::election::Algorithm;

impl ValueEnum for Algorithm {
    fn value_variants<'a>() -> &'a [Self] {
        &[Self::Bully, Self::Invitation]
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        let (name, help) = match self {
            Self::Bully => ("bully", "The highest live id wins"),
            Self::Invitation => ("invitation", "Groups form, and merge when they meet"),
        };
        Some(PossibleValue::new(name).help(help))
    }
}

impl ValueEnum for Role {
    fn value_variants<'a>() -> &'a [Self] {
        &Self::ALL
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        let help = match self {
            Self::Subscribe => "Read news",
            Self::Publish => "Submit news",
            Self::Relay => "Copy all news both ways, and listen for links",
        };
        Some(PossibleValue::new(self.name()).help(help))
    }
}
