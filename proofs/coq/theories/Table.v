(** * Tables from variables to values: search trees that are balanced from the start *)

From Coq Require Import Arith Lia List.

Inductive table (A : Type) := Empty | Branch (smaller : table A) (key : nat) (content : option A) (larger : table A).
Arguments Empty {A}.
Arguments Branch {A}.

Fixpoint get {A} (t : table A) (k : nat) : option A :=
  match t with
  | Empty => None
  | Branch l key content r => if k <? key then get l k else if key <? k then get r k else content
  end.

Fixpoint set {A} (t : table A) (k : nat) (a : A) : table A :=
  match t with
  | Empty => Branch Empty k (Some a) Empty
  | Branch l key content r =>
      if k <? key then Branch (set l k a) key content r
      else if key <? k then Branch l key content (set r k a)
      else Branch l key (Some a) r
  end.

(** No content, and a place for each of [count] keys from [start] on. *)
Fixpoint places {A} (depth start count : nat) : table A :=
  match depth with
  | O => Empty
  | S depth =>
      if count =? 0 then Empty else
      let half := Nat.div2 count in
      Branch (places depth start half) (start + half) None (places depth (S (start + half)) (count - S half))
  end.

Definition blank {A} (count : nat) : table A := places count 0 count.

Fixpoint filled {A} (t : table A) (k : nat) (l : list A) : table A :=
  match l with nil => t | cons a rest => filled (set t k a) (S k) rest end.

Definition of_list {A} (l : list A) : table A := filled (blank (length l)) 0 l.

Definition everywhere {A} (P : nat -> A -> Prop) (t : table A) := forall k a, get t k = Some a -> P k a.

Lemma get_set {A} (t : table A) k a j : get (set t k a) j = if j =? k then Some a else get t j.
Proof.
  induction t as [|l IHl key content r IHr]; simpl.
  - destruct (Nat.ltb_spec j k), (Nat.ltb_spec k j), (Nat.eqb_spec j k); easy || lia.
  - destruct (Nat.ltb_spec k key), (Nat.ltb_spec key k); simpl; rewrite ?IHl, ?IHr;
      destruct (Nat.ltb_spec j key), (Nat.ltb_spec key j), (Nat.eqb_spec j k); easy || lia.
Qed.

Lemma everywhere_set {A} P (t : table A) k a : everywhere P t -> P k a -> everywhere P (set t k a).
Proof. intros all new j b. rewrite get_set. destruct (Nat.eqb_spec j k) as [->|]; [now intros [= <-] | apply all]. Qed.

Lemma everywhere_blank {A} (P : nat -> A -> Prop) count : everywhere P (blank count).
Proof.
  unfold blank. generalize 0 as start. generalize count at 1 as depth. intro depth. revert count.
  induction depth; intros count start k a; simpl; [easy|].
  destruct (count =? 0); simpl; [easy|]. destruct (k <? _); [apply IHdepth|]. destruct (_ <? k); [apply IHdepth | easy].
Qed.

Lemma get_of_list {A} (l : list A) k a : get (of_list l) k = Some a -> nth_error l k = Some a.
Proof.
  set (P := fun k a => nth_error l k = Some a). revert k a. change (everywhere P (of_list l)). unfold of_list.
  assert (listed : forall i a, nth_error l i = Some a -> P (0 + i) a) by easy.
  revert listed. generalize (everywhere_blank P (length l)). generalize (@blank A (length l)), 0. clearbody P.
  induction l as [|first rest IH]; intros t k all listed; [easy|]. apply IH.
  - apply everywhere_set; [easy|]. rewrite <- (Nat.add_0_r k). now apply listed.
  - intro i. rewrite Nat.add_succ_comm. apply (listed (S i)).
Qed.

Global Opaque blank.
