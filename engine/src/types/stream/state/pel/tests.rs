use super::*;

/// A pending entry with the step at which it was assigned.
type Model = BTreeMap<EntryId, (Pending, u64)>;

fn assert_same(pel: &Pel, model: &Model, start: EntryId, owner: ConsumerId) {
    let from_start = || model.range(start..).map(|(_, entry)| entry.0);
    assert_eq!(pel.len(), model.len() as u64);
    assert_eq!(pel.get(start), model.get(&start).map(|entry| entry.0));
    assert!(pel.iter_from(start, None).eq(from_start()));
    assert!(
        pel.iter_from(start, Some(owner))
            .eq(from_start().filter(|entry| entry.owner == owner))
    );
    assert_eq!(
        pel.count_owned_by(owner),
        model
            .values()
            .filter(|entry| entry.0.owner == owner)
            .count() as u64
    );
    let mut by_time: Vec<_> = model.values().collect();
    by_time.sort_by_key(|(entry, step)| (entry.time_ms, *step));
    assert!(
        pel.iter_runs_by_time()
            .flat_map(PendingRun::iter)
            .eq(by_time.into_iter().map(|entry| entry.0))
    );
}

#[test]
fn runs_behave_like_one_record_per_entry() {
    let mut random = fastrand::Rng::with_seed(7);
    // Gaps of every size, so that some neighbours fit one run and some do not.
    let mut id = EntryId::MIN;
    let ids = Vec::from_iter((0..6000).map(|_| {
        id = match random.u32(..40) {
            0 => EntryId::new(id.ms + (1 << random.u32(..24)), random.u64(..1100)),
            1 => EntryId::new(id.ms, id.seq + (1 << random.u32(..12))),
            _ => EntryId::new(id.ms, id.seq + 1),
        };
        id
    }));
    let mut pel = Pel::default();
    let mut model = Model::new();
    let mut step = 0;
    for round in 0..1500 {
        let start = random.usize(..ids.len());
        let owner = ConsumerId::from(random.u32(..4));
        let mut chosen = Vec::from_iter(
            ids[start..]
                .iter()
                .copied()
                .step_by(random.usize(1..4))
                .take(random.usize(1..300)),
        );
        if random.u32(..5) == 0 {
            chosen.push(ids[start]);
            random.shuffle(&mut chosen);
        }
        if round % 500 == 499 {
            pel.remove_owner(owner);
            model.retain(|_, entry| entry.0.owner != owner);
        } else if round > 1200 || random.u32(..3) == 0 {
            pel.remove_all(chosen.iter().copied());
            chosen.iter().for_each(|id| _ = model.remove(id));
        } else {
            let time_ms = random.u64(..50);
            let change = [Deliveries::Increment, Deliveries::Set(1)][random.usize(..2)];
            pel.assign(chosen.iter().copied(), owner, time_ms, change);
            for id in chosen {
                let deliveries =
                    change.apply_to(model.get(&id).map_or(0, |entry| entry.0.deliveries));
                step += 1;
                model.insert(
                    id,
                    (
                        Pending {
                            id,
                            owner,
                            time_ms,
                            deliveries,
                        },
                        step,
                    ),
                );
            }
        }
        if round % 25 == 0 {
            assert_same(&pel, &model, ids[start], owner);
        }
        if round % 400 == 0 {
            pel = postcard::from_bytes(&postcard::to_stdvec(&pel).unwrap()).unwrap();
        }
    }
}

#[test]
fn a_hundred_entries_delivered_together_are_one_run() {
    let mut pel = Pel::default();
    pel.assign(
        (0..100).map(|n| EntryId::new(1000 + n / 7, n % 7)),
        1.into(),
        5,
        Deliveries::Set(1),
    );
    assert_eq!((pel.len(), pel.run_count()), (100, 1));
}
