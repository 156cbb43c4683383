(** * The checker: it walks a proof from each box, and returns the parts that stay open

    A proof may look at each cell before it names its next step. The theorem holds for every proof, so the code that
    makes one, from a certificate and floating-point guesses, needs no trust. *)

From Outward Require Import Ranges Table Vectors Fixed Cell Pass Steps Executions Helpers Polynomials Quadratic
  Series Taylor.

Inductive proof :=
| Open
| Then (st : step) (next : cell -> proof)
| Bound (number : nat) (next : cell -> proof)  (* that form narrows its subject *)
| Shared (k : variable) (next : cell -> proof)  (* every goal has this term, so it is met *)
| Expand (plan : expansion) (next : cell -> proof)  (* Taylor models narrow the cell, or show it to be empty *)
| Split (k : variable) (place : Z) (at_most at_least : cell -> proof)
| Cases (each : alternative -> cell -> proof)  (* one for each goal, on the cell where its terms are met *)
| OrElse (first : proof) (second : unit -> proof)
(* The ways to close a cell: *)
| Crossed (k : variable)  (* the variable's bounds cross *)
| Unmet (k : variable)  (* its lower bound fails a term of every goal *)
| Combined (forces : vector) (stop : variable -> bool)  (* a pass shows 0 > 0 *)
| Squares (number : nat) (balance : member -> member -> Q) (choose : polynomial -> method).
    (* that form's least value fails a term of every goal *)

Section Walk.
Variables (unit : positive) (p : program) (forms : table form) (no_models : table model) (whole : box).

Definition rules_out (goals : list alternative) (k : variable) (least : Q) : bool :=
  let fails t := (left_side t =? k)%nat && (if strict t then Qle_bool 0 least else negb (Qle_bool least 0)) in
  forallb (existsb fails) goals.

Fixpoint sides (c : cell) (k : variable) (b : box) : box :=
  match b with
  | [] => []
  | side :: rest => match range_in unit c k with Some r => r | None => side end :: sides c (S k) rest
  end.

Definition where_met (c : cell) (goal : alternative) : cell := fold_right (fun t c => at_most c (left_side t) 0) c goal.

Definition where_shared (c : cell) (goals : list alternative) (k : variable) : cell :=
  if forallb (existsb (fun t => left_side t =? k)%nat) goals then at_most c k 0 else c.

(** A form with one plain entry gives both bounds. Any other gives its least value. *)
Definition bounded_by (c : cell) (f : form) : cell :=
  match entries f with
  | [(None, None, q)] => narrow_to unit c (subject f) (range_in unit c q)
  | _ =>
      match least_value (range_in unit c) (fun _ _ => 1%Q) (fun _ => Exactly) f with
      | Some least => at_least c (subject f) (down unit least)
      | None => c
      end
  end.

Definition closes (goals : list alternative) (c : cell) (leaf : proof) : option bool :=
  match leaf with
  | Crossed k => do f <- get c k; Some (negb (lo f <=? hi f)%Z)
  | Unmet k => do r <- range_in unit c k; Some (rules_out goals k (fst r))
  | Combined forces stop => do bound <- lower_bound unit c stop Zero forces; Some (negb (bound <=? 0)%Z)
  | Squares number balance choose =>
      do f <- get forms number;
      do least <- least_value (range_in unit c) balance choose f;
      Some (rules_out goals (subject f) least)
  | _ => None
  end.

(** Each open part is a thunk, since most are thrown away by an [OrElse]. *)
Fixpoint walk (goals : list alternative) (c : cell) (pf : proof) : list (Datatypes.unit -> box) :=
  match pf with
  | Then st next => let c := apply_step unit p c st in walk goals c (next c)
  | Bound number next =>
      let c := match get forms number with Some f => bounded_by c f | None => c end in walk goals c (next c)
  | Shared k next => let c := where_shared c goals k in walk goals c (next c)
  | Expand plan next => match expand unit p plan no_models c with Some c => walk goals c (next c) | None => [] end
  | Split k place smaller larger =>
      let (a, b) := (at_most c k place, at_least c k place) in
      let first := walk goals a (smaller a) in first ++ walk goals b (larger b)
  | Cases each => flat_map (fun goal => let c := where_met c goal in walk [goal] c (each goal c)) goals
  | OrElse first second => match walk goals c first with [] => [] | _ => walk goals c (second tt) end
  | leaf => match closes goals c leaf with Some true => [] | _ => [fun _ => sides c 0%nat whole] end
  end.

Variable v : valuation.
Hypothesis P : follows unit v p.
Hypothesis F : everywhere (fun _ => is_true_form v) forms.
Hypothesis M : exists count, no_models = blank count.
Hypothesis B : in_box v 0%nat whole.

Lemma rules_out_sound goals k least :
  rules_out goals k least = true -> Q2R least <= v k -> ~ Exists (Forall (met v)) goals.
Proof.
  intros all ? (goal & listed & meets)%Exists_exists. eapply forallb_forall in all; [|exact listed].
  apply existsb_exists in all as (t & in_goal & [<-%Nat.eqb_eq fails]%andb_prop).
  eapply Forall_forall in meets; [|exact in_goal]. unfold met in meets.
  destruct (strict t); [destruct (Qle_boolP 0 least) | destruct (Qle_boolP least 0)]; try discriminate; to_reals; lra.
Qed.

Lemma sides_sound c b : contains unit v c -> forall k, in_box v k b -> in_box v k (sides c k b).
Proof.
  intro C. induction b as [|[l h] rest IH]; simpl; intro k; [easy|]. intros [].
  destruct (range_in unit c k) as [[]|] eqn:R; [apply (range_in_sound _ _ _ C) in R|]; auto.
Qed.

Lemma met_sound c t : contains unit v c -> met v t -> contains unit v (at_most c (left_side t) 0).
Proof.
  intros C meets. apply at_most_sound; [easy|].
  unfold in_units, met in *. pose proof (positive_real unit). destruct (strict t); nra.
Qed.

Lemma where_met_sound c goal : contains unit v c -> Forall (met v) goal -> contains unit v (where_met c goal).
Proof. intro C. induction 1; simpl; auto using met_sound. Qed.

Lemma where_shared_sound c goals k :
  contains unit v c -> Exists (Forall (met v)) goals -> contains unit v (where_shared c goals k).
Proof.
  intros C (goal & listed & meets)%Exists_exists. unfold where_shared. destruct (forallb _ _) eqn:all; [|easy].
  eapply forallb_forall in all; [|exact listed]. apply existsb_exists in all as (t & in_goal & <-%Nat.eqb_eq).
  eapply met_sound, Forall_forall; eauto.
Qed.

Lemma bounded_by_sound c f : contains unit v c -> is_true_form v f -> contains unit v (bounded_by c f).
Proof.
  intros C identity. unfold bounded_by. set (by_least := match least_value _ _ _ f with Some _ => _ | None => _ end).
  assert (contains unit v by_least).
  { unfold by_least. destruct (least_value _ _ _ f) as [least|] eqn:L; [|easy]. apply at_least_sound; [easy|].
    eapply least_value_sound in L; eauto using range_in_sound.
    pose proof (down_bounds unit least). pose proof (positive_real unit). unfold in_units. nra. }
  clearbody by_least. unfold is_true_form in identity. destruct (entries f) as [|[[[] []] q] []]; try assumption.
  apply narrow_to_sound; [easy|]. replace (v (subject f)) with (v q) by (simpl in identity; to_reals; lra).
  now apply range_in_sound.
Qed.

Lemma closes_sound goals c leaf :
  contains unit v c -> closes goals c leaf = Some true -> ~ Exists (Forall (met v)) goals.
Proof.
  intros C E. destruct leaf; try discriminate; cbn [closes] in E.
  - destruct (get c k) as [f|] eqn:K; [|discriminate]. destruct (C _ _ K), (lebP (lo f) (hi f)); [discriminate | lra].
  - destruct (range_in unit c k) eqn:K; [|discriminate]. injection E as E.
    eapply rules_out_sound, (range_in_sound _ _ _ C); eauto.
  - destruct (lower_bound _ _ _ _ _) as [bound|] eqn:L; [|discriminate]. apply (lower_bound_sound _ _ _ _ C) in L.
    destruct (lebP bound 0); [discriminate | simpl in L; lra].
  - destruct (get forms number) eqn:N; [|discriminate]. destruct (least_value _ _ _) eqn:L; [|discriminate].
    injection E as E. eapply rules_out_sound, least_value_sound; eauto using range_in_sound.
Qed.

Lemma walk_sound pf : forall goals c, contains unit v c -> Exists (Forall (met v)) goals ->
  Exists (fun part => in_box v 0%nat (part tt)) (walk goals c pf).
Proof.
  assert (leaves : forall leaf goals c, contains unit v c -> Exists (Forall (met v)) goals ->
    Exists (fun part => in_box v 0%nat (part tt))
      match closes goals c leaf with Some true => [] | _ => [fun _ => sides c 0%nat whole] end).
  { intros leaf goals c C bad.
    destruct (closes goals c leaf) as [[]|] eqn:E; [now apply closes_sound in E | left; now apply sides_sound..]. }
  induction pf as [|st next IH|number next IH|k next IH|plan next IH|k place smaller IHa larger IHb|each IH
                  |first IHa second IHb| | | |];
    intros goals c C bad; try (now apply leaves); cbn [walk].
  - auto using apply_step_sound.
  - apply IH; [|easy]. destruct (get forms number) eqn:N; eauto using bounded_by_sound.
  - auto using where_shared_sound.
  - destruct M as [count none], (expand_sound unit p plan v P count c C) as (narrowed & E & ?).
    rewrite <- none in E. rewrite E. auto.
  - apply Exists_app. destruct (Rle_dec (in_units unit v k) (IZR place)); [left; apply IHa | right; apply IHb];
      auto using at_most_sound. apply at_least_sound; [easy | lra].
  - apply Exists_flat_map. eapply Exists_impl; [|exact bad]. cbv beta zeta. auto using where_met_sound.
  - specialize (IHa goals c C bad). destruct (walk goals c first); [inversion IHa | auto].
Qed.

End Walk.

(** ** From an obligation to its root cells *)

Section Roots.
Variable unit : positive.

Fixpoint defined (p : program) (k : variable) (helpers : list helper) : program :=
  match helpers with [] => p | n :: rest => defined (set p k (define unit n)) (S k) rest end.

Fixpoint with_inputs (c : cell) (k : variable) (b : box) : cell :=
  match b with [] => c | side :: rest => with_inputs (narrow_to unit c k (Some side)) (S k) rest end.

Definition within_limit (c : cell) (d : option definition) (n : noise) : bool :=
  match (do d <- d;
    most_noise unit c d n) with Some (scale, most) => Qle_bool (scale + most) (limit n) | None => false end.

(** Encloses each node in turn. It gives up unless that rules out every overflow. *)
Fixpoint enclosed (p : program) (c : cell) (k : variable) (nodes : list node) : option cell :=
  match nodes with
  | [] => Some c
  | n :: rest =>
      let safe := match n with Noise n => within_limit c (get p k) n | _ => true end in
      if safe then enclosed p (enclose unit p c k) (S k) rest else None
  end.

Definition check_box (o : obligation) (p : program) (forms : table form) (empty : cell) (no_models : table model)
    (b : box) (pf : cell -> proof) :=
  let start := fold_right (fun h c => narrow c h 0 0) (with_inputs empty 0%nat b) (equations o) in
  match enclosed p start (inputs o) (nodes o) with
  | Some c => map (fun part => part tt) (walk unit p forms no_models b (alternatives o) c (pf c))
  | None => [b]
  end.

Fixpoint numbered {A B} (f : nat -> A -> B) (k : nat) (l : list A) : list B :=
  match l with [] => [] | a :: rest => f k a :: numbered f (S k) rest end.

(** For each box, the parts that stay open. *)
Definition open_parts (o : obligation) (helpers : list helper) (forms : list form) (proofs : nat -> cell -> proof)
    : option (list (list box)) :=
  let count := (inputs o + length (nodes o))%nat in
  let all := (count + length helpers)%nat in
  let p := defined (blank all) (inputs o) (map Node (nodes o) ++ helpers) in
  if well_shaped o && in_order count helpers && forallb (is_identity (node_at p)) forms
  then
    let '(forms, empty, no_models) := (of_list forms, blank all, blank all) in
    Some (numbered (fun i b => check_box o p forms empty no_models b (proofs i)) 0 (boxes o))
  else None.

Lemma defined_sound v nodes : forall p k, follows unit v p -> continues v k nodes -> follows unit v (defined p k nodes).
Proof. induction nodes; simpl; intros p k P; [easy|]. intros []. apply IHnodes; [now apply everywhere_set | easy]. Qed.

Lemma get_defined nodes : forall p k j,
  get (defined p k nodes) j =
  if (j <? k)%nat then get p j else match nth_error nodes (j - k) with
  Some n => Some (define unit n) | None => get p j end.
Proof.
  induction nodes as [|n rest IH]; intros p k j; cbn [defined]; [now destruct (j <? k)%nat, (j - k)%nat|].
  rewrite IH, get_set. destruct (Nat.ltb_spec j (S k)), (Nat.ltb_spec j k), (Nat.eqb_spec j k); try lia; try easy.
  - now replace (j - k)%nat with 0%nat by lia.
  - now replace (j - k)%nat with (S (j - S k)) by lia.
Qed.

Lemma with_inputs_sound v b : forall c k, contains unit v c -> in_box v k b -> contains unit v (with_inputs c k b).
Proof.
  induction b as [|[l h] rest IH]; intros c k C; [easy|]. intros []. apply IH; [|easy].
  apply narrow_to_sound; [easy|]. now intros ? [= <-].
Qed.

Lemma enclosed_sound v p nodes : follows unit v p -> forall c k result, contains unit v c ->
  (forall i n, nth_error nodes i = Some n -> get p (k + i)%nat = Some (define unit (Node n))) ->
  enclosed p c k nodes = Some result -> contains unit v result /\ Forall (no_overflow v) nodes.
Proof.
  intro P. induction nodes as [|n rest IH]; cbn [enclosed]; intros c k result C listed E; [injection E as <-; auto|].
  destruct (match n with Noise _ => _ | _ => _ end) eqn:safe; [|discriminate].
  apply IH in E as []; [|now apply enclose_sound | intros; rewrite Nat.add_succ_comm; now apply listed].
  split; [easy|]. constructor; [|easy]. destruct n as [| | | | |n]; try easy.
  specialize (listed 0%nat _ eq_refl). rewrite Nat.add_0_r in listed. unfold within_limit in safe.
  rewrite listed in safe.
  destruct (most_noise _ _ _ _) as [[scale most]|] eqn:M; [|discriminate]. apply (most_noise_sound _ _ _ _ _ _ C) in M.
  destruct (Qle_boolP (scale + most) (limit n)); [|discriminate]. simpl. to_reals. lra.
Qed.

(** For an execution that runs through the helpers too. *)
Lemma check_box_sound o helpers all forms b pf v :
  let p := defined (blank all) (inputs o) (map Node (nodes o) ++ helpers) in
  forallb (is_identity (node_at p)) forms = true ->
  runs_in o b v -> continues v (inputs o + length (nodes o))%nat helpers -> is_bad o v ->
  Exists (in_box v 0%nat) (check_box o p (of_list forms) (blank all) (blank all) b pf).
Proof.
  intros p identities (B & own & zeros) further bad. unfold check_box.
  assert (P : follows unit v p) by (apply defined_sound; [apply everywhere_blank | now apply execution_continues]).
  destruct (enclosed _ _ _ _) as [c|] eqn:E; [|now left]. apply (enclosed_sound v) in E as [C safe]; [| easy | |].
  - destruct bad as [bad|]; [|easy]. apply Exists_map, walk_sound; try easy; [|now exists all].
    intros number f listed%get_of_list%nth_error_In.
    eapply is_identity_sound; [|eapply forallb_forall in identities; eauto].
    intros k n. now apply (node_at_sound unit).
  - clear E. induction zeros as [|h rest zero]; simpl; [apply with_inputs_sound; [apply everywhere_blank | easy]|].
    apply narrow_sound; [easy|]. unfold in_units. rewrite zero. lra.
  - intros i n N. unfold p. rewrite get_defined. destruct (Nat.ltb_spec (inputs o + i) (inputs o)); [lia|].
    replace (inputs o + i - inputs o)%nat with i by lia.
    apply (map_nth_error Node) in N. now rewrite nth_error_app1, N by (apply nth_error_Some; congruence).
Qed.

Lemma sides_length c b : forall k, length (sides unit c k b) = length b.
Proof. induction b; simpl; auto. Qed.

Lemma walk_lengths p forms none b pf : forall goals c,
  Forall (fun part => length (part tt) = length b) (walk unit p forms none b goals c pf).
Proof.
  induction pf; intros goals c; cbn [walk]; try (destruct (closes _ _ _ _ _) as [[]|]; auto using sides_length).
  1-3: auto.
  - destruct (expand _ _ _ _ _); auto.
  - apply Forall_app. auto.
  - apply Forall_flat_map, Forall_forall. auto.
  - destruct (walk _ _ _ _ _ goals c pf); auto.
Qed.

Lemma check_box_lengths o p forms empty none b pf part :
  In part (check_box o p forms empty none b pf) -> length part = length b.
Proof.
  unfold check_box. destruct (enclosed _ _ _ _); [|now intros [<-|[]]].
  intros (thunk & <- & listed)%in_map_iff. eapply Forall_forall in listed; [|apply walk_lengths]. exact listed.
Qed.

Lemma open_parts_lengths o helpers forms proofs parts : open_parts o helpers forms proofs = Some parts ->
  Forall2 (fun b open => forall part, In part open -> length part = length b) (boxes o) parts.
Proof.
  unfold open_parts. destruct (_ && _); [|discriminate]. intros [= <-]. generalize 0%nat as i.
  induction (boxes o); intro i; simpl; constructor; eauto using check_box_lengths.
Qed.

Theorem open_parts_sound o helpers forms proofs parts : open_parts o helpers forms proofs = Some parts ->
  well_shaped o = true /\ Forall2 (holds_outside o) (boxes o) parts.
Proof.
  unfold open_parts. set (count := (inputs o + length (nodes o))%nat).
  destruct (_ && _) eqn:tests; [|discriminate]. intros [= <-].
  apply andb_prop in tests as [[shaped helpers_shaped]%andb_prop identities]. split; [easy|].
  unfold well_shaped in shaped. fold count in shaped.
  apply andb_prop in shaped as [[[ordered sized]%andb_prop named]%andb_prop zeros_named].
  generalize 0%nat as i. induction (boxes o) as [|b rest IH]; intro i; simpl; constructor;
    apply andb_prop in sized as [size%Nat.eqb_eq sized]; [clear IH | now apply IH].
  intros v (B & own & zeros) bad.
  (* The same execution, continued through the helpers. *)
  destruct (continuation_exists helpers count v helpers_shaped) as (w & same & further).
  destruct (execution_agrees v w _ _ same ordered own) as [continued overflow].
  assert (found : Exists (in_box w 0%nat)
    (check_box o (defined (blank (count + length helpers)) (inputs o) (map Node (nodes o) ++ helpers)) (of_list forms)
       (blank (count + length helpers)) (blank (count + length helpers)) b (proofs i))).
  { apply check_box_sound; [easy | repeat split | easy |].
    - apply (in_box_agrees v); [intros j ?; apply same; unfold count; lia | easy].
    - easy.
    - rewrite Forall_forall in *. intros h listed. rewrite <- same; eauto using all_below_spec.
    - destruct bad as [(goal & listed & meets)%Exists_exists|]; [left | right; tauto].
      apply Exists_exists. exists goal. split; [easy|]. eapply forallb_forall in named; [|exact listed].
      rewrite Forall_forall in *. intros t in_goal. specialize (meets t in_goal). unfold met in *.
      rewrite <- same; eauto using all_below_spec, in_map. }
  apply Exists_exists in found as (part & listed & inside). apply Exists_exists. exists part. split; [easy|].
  apply check_box_lengths in listed. apply (in_box_agrees w); [|easy]. intros j ?. symmetry. apply same.
  unfold count. lia.
Qed.

End Roots.
