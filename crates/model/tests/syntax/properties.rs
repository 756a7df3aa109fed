//! No text makes a parser panic, and whatever is accepted survives printing and storing.

use std::fmt::{Debug, Display};
use std::str::FromStr;

use jiff::tz::TimeZone;
use proptest::prelude::*;
use slalom_model::syntax::*;

fn survives<T>(text: &str) -> bool
where
    T: FromStr<Err = SyntaxError>
        + Display
        + Debug
        + PartialEq
        + minicbor::Encode<()>
        + for<'b> minicbor::Decode<'b, ()>,
{
    match text.parse::<T>() {
        Ok(value) => {
            assert_eq!(
                value.to_string().parse::<T>().as_ref(),
                Ok(&value),
                "from {text:?}"
            );
            assert_eq!(
                minicbor::decode::<T>(&minicbor::to_vec(&value).unwrap()).unwrap(),
                value
            );
            true
        }
        Err(error) => {
            assert!(
                !error.to_string().contains(char::is_control),
                "{error:?} could move a cursor"
            );
            false
        }
    }
}

/// Pieces of every language, and numbers at the edges of the integer types, in any order.
fn near_misses() -> impl Strategy<Value = String> {
    let piece = prop_oneof![
        4 => "[0-9]{1,2}",
        4 => r"[-\[\]():,%_+*&|?@./\\= tTGB]",
        2 => "afterok:|singleton|now|gpu|batch|USR1|END|pm|noon|uts|2026-03-29|hours",
        1 => "4294967295|4294967296|9223372036854775807|18446744073709551615",
        1 => any::<char>().prop_map(String::from),
    ];
    prop::collection::vec(piece, 0..8).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 3000, ..crate::seeded() })]

    #[test]
    fn any_text_is_refused_or_survives(text in near_misses()) {
        survives::<ArraySpec>(&text);
        survives::<Constraint>(&text);
        survives::<Dependency>(&text);
        survives::<GresRequest>(&text);
        survives::<IndexSet>(&text);
        survives::<JobRef>(&text);
        survives::<LicenseCount>(&text);
        survives::<MailEvents>(&text);
        survives::<Megabytes>(&text);
        survives::<TimeLimit>(&text);
        survives::<WarningSignal>(&text);
        if let Ok(names) = hostlist::expand(&text) {
            prop_assert_eq!(hostlist::expand(&hostlist::fold(&names)), Ok(names));
        }
        for lean in [TimeDirection::Future, TimeDirection::Past] {
            if let Ok(moment) = Timestamp::parse(&text, Timestamp::from_seconds(1 << 30), &TimeZone::UTC, lean) {
                prop_assert_ne!(moment.iso(&TimeZone::UTC), "Unknown");
            }
        }
        if !text.contains('\\') && !text.contains('%') {
            prop_assert_eq!(file_pattern::expand(text.as_bytes(), &PatternValues::default()), text.as_bytes());
        }
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn folded_names_expand_to_themselves(
        names in prop::collection::vec("(n|r1n|é)?(0?[089]|0?1[01]|099|100)(-ib)?", 0..12),
    ) {
        prop_assert_eq!(hostlist::expand(&hostlist::fold(&names)), Ok(names));
    }

    #[test]
    fn only_equal_names_sort_as_equal(left in "[ab01]{0,4}", right in "[ab01]{0,4}") {
        prop_assert_eq!(hostlist::natural_order(&left, &right).is_eq(), left == right);
    }

    #[test]
    fn durations_survive_both_spellings(seconds in prop_oneof![0..200_000i64, 0..1i64 << 40]) {
        prop_assert_eq!(duration::parse_seconds(&duration::long(seconds)), Ok(Some(seconds)));
        prop_assert_eq!(duration::parse_seconds(&duration::short(seconds)), Ok(Some(seconds)));
    }

    #[test]
    fn moments_survive(seconds in 0..1i64 << 37) {
        let moment = Timestamp::from_seconds(seconds);
        let text = moment.iso(&TimeZone::UTC);
        prop_assert_eq!(Timestamp::parse(&text, Timestamp(0), &TimeZone::UTC, TimeDirection::Past), Ok(moment));
    }

    #[test]
    fn sizes_survive(text in r"[0-9]{1,5}(\.[0-9]{1,4})?([kKmMgGtT][bB]?)?") {
        prop_assert!(survives::<Megabytes>(&text));
    }

    #[test]
    fn arrays_survive(text in "[0-9]-[1-9][0-9](:[1-9])?(,[0-9]{1,3}){0,3}(%[0-9])?") {
        prop_assert!(survives::<ArraySpec>(&text));
    }

    #[test]
    fn dependencies_survive(
        items in prop::collection::vec(r"singleton|after(|ok|any|corr)(:[1-9](_[0-9])?(\+[0-9])?){1,3}", 0..4),
        joiner in "[,?]",
    ) {
        prop_assert!(survives::<Dependency>(&items.join(&joiner)));
    }

    #[test]
    fn constraints_survive(text in r"([a-c](\*[1-9])?|\([a-c][&|][a-c]\)|\[[a-c]\|[a-c]\])([&|,][a-c]){0,4}") {
        prop_assert!(survives::<Constraint>(&text));
    }

    #[test]
    fn file_patterns_with_nothing_known_stay_as_typed(pattern in "(%[0-9]{0,30}[a-zA-Z]|[a-zé./])*(%[0-9]?)?") {
        prop_assert_eq!(file_pattern::expand(pattern.as_bytes(), &PatternValues::default()), pattern.as_bytes());
    }
}
