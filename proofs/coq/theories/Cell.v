(** * Cells: what is known of each variable, at every execution that is still in question

    A variable has bounds, a line below it and a line above it. The lines are linear in earlier variables. What is true
    of a cell stays true of its parts, so a split keeps all of it. *)

From Outward Require Import Ranges Table Vectors Fixed.

(** A [Flat] line is the variable's own bound. *)
Inductive line := Flat | Line (row : vector) (constant : Z).
Record facts := { lo : Z; hi : Z; below : line; above : line }.
Definition cell := table facts.

(** A variable with no facts may have any value. Bounds that are larger than this are dropped, to bound the work. *)
Definition largest : Z := Z.pow_pos 2 8192.

Definition narrow (c : cell) (k : variable) (l h : Z) : cell :=
  match get c k with
  | Some f => set c k {| lo := Z.max (lo f) l; hi := Z.min (hi f) h; below := below f; above := above f |}
  | None => if (Z.max (- l) h <=? largest)%Z then set c k {| lo := l; hi := h; below := Flat; above := Flat |} else c
  end.

Definition at_least (c : cell) k l := match get c k with Some f => narrow c k l (hi f) | None => c end.
Definition at_most (c : cell) k h := match get c k with Some f => narrow c k (lo f) h | None => c end.

Definition with_lines (c : cell) (k : variable) (under over : line) : cell :=
  match get c k with Some f => set c k {| lo := lo f; hi := hi f; below := under; above := over |} | None => c end.

Section Meaning.
Variable unit : positive.

Definition range_in (c : cell) (k : variable) : option range :=
  do f <- get c k; Some (rational unit (lo f), rational unit (hi f)).

Definition narrow_to (c : cell) (k : variable) (r : option range) : cell :=
  match r with Some r => narrow c k (down unit (fst r)) (up unit (snd r)) | None => c end.

Variable v : valuation.
Let s := IZR (Zpos unit).

(** The execution, counted in units. *)
Definition in_units : valuation := fun k => s * v k.

Definition lies_below (k : variable) (l : line) :=
  match l with Flat => True | Line row c => dot row in_units + s * IZR c <= s * in_units k end.
Definition lies_above (k : variable) (l : line) :=
  match l with Flat => True | Line row c => s * in_units k <= dot row in_units + s * IZR c end.

Definition true_of (k : variable) (f : facts) :=
  IZR (lo f) <= in_units k <= IZR (hi f) /\ lies_below k (below f) /\ lies_above k (above f).

Definition contains (c : cell) := everywhere true_of c.

Lemma narrow_sound c k l h : contains c -> IZR l <= in_units k <= IZR h -> contains (narrow c k l h).
Proof.
  unfold narrow. intros C ?. destruct (get c k) as [f|] eqn:F.
  - apply everywhere_set; [easy|]. destruct (C _ _ F) as [? lines]. split; [|exact lines].
    cbn [lo hi]. from_integers. by_cases; lra.
  - destruct (_ <=? _)%Z; [now apply everywhere_set | easy].
Qed.

Lemma at_least_sound c k l : contains c -> IZR l <= in_units k -> contains (at_least c k l).
Proof.
  unfold at_least. intros C ?. destruct (get c k) eqn:F; [|easy]. destruct (C _ _ F). now apply narrow_sound.
Qed.

Lemma at_most_sound c k h : contains c -> in_units k <= IZR h -> contains (at_most c k h).
Proof.
  unfold at_most. intros C ?. destruct (get c k) eqn:F; [|easy]. destruct (C _ _ F). now apply narrow_sound.
Qed.

Lemma with_lines_sound c k under over :
  contains c -> lies_below k under -> lies_above k over -> contains (with_lines c k under over).
Proof.
  unfold with_lines. intros C ? ?. destruct (get c k) eqn:F; [|easy]. destruct (C _ _ F). now apply everywhere_set.
Qed.

Lemma range_in_sound c : contains c -> forall k r, range_in c k = Some r -> inside (v k) r.
Proof. unfold range_in. intros C k r. destruct (get c k) eqn:F; intros [= <-]. apply read_back, (C _ _ F). Qed.

Lemma narrow_to_sound c k r : contains c -> (forall t, r = Some t -> inside (v k) t) -> contains (narrow_to c k r).
Proof. destruct r; [|easy]. intros C H. now apply narrow_sound, rounded_outward, H. Qed.

End Meaning.
