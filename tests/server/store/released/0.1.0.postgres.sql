-- ana: tc_S9SYiY3eI3xDy5M9ZG5C61PXR3vPZUyQbkH1FGlQg4U
SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE public.alembic_version (
    version_num character varying(32) NOT NULL
);
CREATE TABLE public.approval_grants (
    session_id text NOT NULL,
    tool_digest text NOT NULL,
    approval_id text NOT NULL,
    approver text NOT NULL
);
CREATE TABLE public.approvals (
    id text NOT NULL,
    user_id text NOT NULL,
    "user" text NOT NULL,
    tool text NOT NULL,
    judged_path text NOT NULL,
    tool_digest text NOT NULL,
    digest text NOT NULL,
    run_id text NOT NULL,
    session_id text NOT NULL,
    status text NOT NULL,
    decided_by text NOT NULL,
    reason text NOT NULL,
    open boolean NOT NULL,
    created_at double precision NOT NULL,
    expires_at double precision NOT NULL,
    sealed bytea NOT NULL
);
CREATE TABLE public.audit (
    id bigint NOT NULL,
    at double precision NOT NULL,
    duration_ms double precision NOT NULL,
    kind text NOT NULL,
    user_id text NOT NULL,
    "user" text NOT NULL,
    actor text NOT NULL,
    role text NOT NULL,
    subject text NOT NULL,
    arguments text NOT NULL,
    outcome text NOT NULL,
    detail text NOT NULL,
    run_id text NOT NULL,
    session_id text NOT NULL,
    call_id text NOT NULL,
    approval_id text NOT NULL,
    approver text NOT NULL,
    outcome_unknown boolean NOT NULL,
    replayed boolean NOT NULL
);
CREATE SEQUENCE public.audit_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.audit_id_seq OWNED BY public.audit.id;
CREATE TABLE public.configurations (
    scope_id text NOT NULL,
    name text NOT NULL,
    user_id text,
    session_id text,
    revision text NOT NULL,
    sealed bytea NOT NULL
);
CREATE TABLE public.connection_links (
    id text NOT NULL,
    user_id text NOT NULL,
    provider text NOT NULL,
    status text NOT NULL,
    error text NOT NULL,
    expires_at double precision NOT NULL,
    sealed bytea NOT NULL
);
CREATE TABLE public.connections (
    user_id text NOT NULL,
    provider text NOT NULL,
    revision text NOT NULL,
    lease_until double precision NOT NULL,
    sealed bytea NOT NULL
);
CREATE TABLE public.facts (
    name text NOT NULL,
    sealed bytea NOT NULL
);
CREATE TABLE public.host_tokens (
    id text NOT NULL,
    name text NOT NULL,
    hash text NOT NULL,
    plugins json NOT NULL,
    toolkits json NOT NULL,
    created_at double precision NOT NULL
);
CREATE TABLE public.keys (
    id text NOT NULL,
    hash text NOT NULL,
    user_id text NOT NULL,
    created_at double precision NOT NULL,
    expires_at double precision
);
CREATE TABLE public.library (
    scope_id text NOT NULL,
    kind text NOT NULL,
    name text NOT NULL,
    user_id text,
    session_id text,
    revision text NOT NULL,
    size integer NOT NULL,
    words integer NOT NULL,
    about bytea NOT NULL,
    content bytea NOT NULL
);
CREATE TABLE public.questions (
    id text NOT NULL,
    user_id text NOT NULL,
    answered boolean NOT NULL,
    expires_at double precision NOT NULL,
    sealed bytea NOT NULL
);
CREATE TABLE public.recorded_runs (
    user_id text NOT NULL,
    run_id text NOT NULL,
    size bigint NOT NULL,
    at double precision NOT NULL
);
CREATE TABLE public.recordings (
    id bigint NOT NULL,
    user_id text NOT NULL,
    run_id text NOT NULL,
    key text NOT NULL,
    sealed bytea NOT NULL
);
CREATE SEQUENCE public.recordings_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.recordings_id_seq OWNED BY public.recordings.id;
CREATE TABLE public.replay_cursors (
    session_id text NOT NULL,
    key text NOT NULL,
    taken bigint NOT NULL
);
CREATE TABLE public.runs (
    id text NOT NULL,
    user_id text NOT NULL,
    "user" text NOT NULL,
    started_at double precision NOT NULL,
    last_at double precision NOT NULL,
    calls bigint NOT NULL,
    failures bigint NOT NULL
);
CREATE TABLE public.sessions (
    id text NOT NULL,
    user_id text NOT NULL,
    parent_id text,
    isolated boolean NOT NULL,
    idle_seconds double precision NOT NULL,
    expires_at double precision NOT NULL,
    record boolean DEFAULT false NOT NULL,
    replay text
);
CREATE TABLE public.sign_ins (
    hash text NOT NULL,
    user_id text NOT NULL,
    expires_at double precision NOT NULL
);
CREATE TABLE public.states (
    user_id text NOT NULL,
    key text NOT NULL,
    sealed bytea NOT NULL
);
CREATE TABLE public.storage (
    user_id text NOT NULL,
    space text NOT NULL,
    key text NOT NULL,
    sealed bytea NOT NULL
);
CREATE TABLE public.users (
    id text NOT NULL,
    name text NOT NULL,
    role text NOT NULL,
    created_at double precision NOT NULL,
    stored_keys bigint DEFAULT '0'::bigint NOT NULL,
    stored_bytes bigint DEFAULT '0'::bigint NOT NULL,
    origin text DEFAULT 'local'::text NOT NULL
);
ALTER TABLE ONLY public.audit ALTER COLUMN id SET DEFAULT nextval('public.audit_id_seq'::regclass);
ALTER TABLE ONLY public.recordings ALTER COLUMN id SET DEFAULT nextval('public.recordings_id_seq'::regclass);
INSERT INTO public.alembic_version VALUES ('0007');
INSERT INTO public.approvals VALUES ('a_c3fbf6a7585836f1', 'u_457fa0555d9b37662e427216', 'ana', 'attic.swap', 'safe.swap', '7fd6cfb3e465129ce1fe9da51491c1c8fa093b8774317ca2cf1919c3222df619', '006bf564ead1ad3ffe224dd71fb0fcc2ac03d3be0129fade82c82952ba334c25', 'evening', '', 'used', 'admin', '', false, 1798735794.551346, 1798739394.551346, '\x01630dcd2947936007f29b7b1bea88ac1454e056dc3d13c14c8b2667fc0fff39ea3738fe67fcbe96e5c0c25e4d70983cccdd88f9b772fe');
INSERT INTO public.audit VALUES (1, 1798735794.4299147, 0, 'admin', 'u_c14230460f539c9b4d77f1a6', 'admin', '', 'admin', 'ana', '', 'ok', 'added the user, as agent', '', '', '', '', '', false, false);
INSERT INTO public.audit VALUES (2, 1798735794.4339206, 0, 'admin', 'u_c14230460f539c9b4d77f1a6', 'admin', '', 'admin', 'rack', '', 'ok', 'made a host token for safe', '', '', '', '', '', false, false);
INSERT INTO public.audit VALUES (3, 1798735794.4639585, 0, 'configure', 'u_c14230460f539c9b4d77f1a6', 'admin', '', 'admin', 'hall', '{"room":"hall","code":"[redacted]"}', 'ok', 'safe, in the operator''s scope', '', '', '', '', '', false, false);
INSERT INTO public.audit VALUES (4, 1798735794.5126069, 0, 'configure', 'u_457fa0555d9b37662e427216', 'ana', '', 'agent', 'attic', '{"room":"attic","code":"[redacted]"}', 'ok', 'safe, in the user''s scope', '', '', '', '', '', false, false);
INSERT INTO public.audit VALUES (5, 1798735794.543361, 0, 'connection', 'u_457fa0555d9b37662e427216', 'ana', '', 'agent', 'notes', '', 'ok', 'connected with an API key', '', '', '', '', '', false, false);
INSERT INTO public.audit VALUES (6, 1798735794.5442998, 11.466, 'call', 'u_457fa0555d9b37662e427216', 'ana', '', 'agent', 'attic.swap', '{"item":"Zoë''s ring"}', 'APPROVAL_REQUIRED', 'attic.swap can do damage, and has not run. An approver must approve it, as with `toolcrib approvals approve a_c3fbf6a7585836f1`. Then make the same call again.', 'evening', '', 'e88aa0b63502d6fa7001-1', 'a_c3fbf6a7585836f1', '', false, false);
INSERT INTO public.audit VALUES (7, 1798735794.5640967, 0, 'approval', 'u_c14230460f539c9b4d77f1a6', 'admin', '', 'admin', 'attic.swap', '', 'approved', 'approved ana''s call.', 'evening', '', '', 'a_c3fbf6a7585836f1', '', false, false);
INSERT INTO public.audit VALUES (9, 1798735794.5860236, 2.718, 'call', 'u_457fa0555d9b37662e427216', 'ana', '', 'agent', 'hall.opens', '{"code":"[redacted]"}', 'ok', '', 'recorded', 's_da4d2abb22930999238b1f35', 'e88aa0b63502d6fa7001-3', '', '', false, false);
INSERT INTO public.audit VALUES (8, 1798735794.564942, 17.187, 'call', 'u_457fa0555d9b37662e427216', 'ana', '', 'agent', 'attic.swap', '{"item":"Zoë''s ring"}', 'ok', '', 'evening', '', 'e88aa0b63502d6fa7001-2', 'a_c3fbf6a7585836f1', 'admin', false, false);
INSERT INTO public.configurations VALUES ('operator', 'hall', NULL, NULL, '3ee7808b3b70d0fc', '\x01630dcd29cad83f4376492bd374e7f7a14ad100da8f953936acaf5ba1f8307b591feb17e67a93ff01522130d49ced783069b24dcb0cbe632d81fb10f2a2099683168ae941477d13aaaab14c62b4ef82d9224d4594475847b1f6159ef72dbeaefc931ba5d1aaf9774783487fdf836ea1b1d0adb7136f11342b6d0240621b8850a9e4ffa038b1ce17f501936e1b52bce5acaa0893b0f3f8ca1da312e049674d56910799142cecee240aec65980462b87c283f79');
INSERT INTO public.configurations VALUES ('u_457fa0555d9b37662e427216', 'attic', 'u_457fa0555d9b37662e427216', NULL, 'cc40661f9146ff78', '\x01630dcd293638981e6c3378bc0741a28a903592c52043509957d49b19c17f05fad116e489d8ff58ecd7a59fbec7518eee8d0bfc36d72ce16a7b8268e7b9318e297bef3db4def5ac154dfb92bfe0237e0f9e42f63fc2e8ec05d7284c1c5cfffb03034122bdcd786cd79d2be3ce9dc31f630b8f13f0b4c3b438c4b9172a55be86c2700043cf254233109baecc4e4bf75d209994ed4b4d9a87548ed8be0f1423435194c2b8de2ceca3f8460c11079c2d3193042c17');
INSERT INTO public.connections VALUES ('u_457fa0555d9b37662e427216', 'notes', 'b599875289b477ae', 0, '\x01630dcd29a01ce4ae17827b6693e865efd51970fe8aa0cc7d56a049b2215c5bfbe35903dd0b3270eeccaaeab3a74309cb1b6f15a3664a2fd73cf281b783d1b3767929593307dc6207b0902acc26c69ba24f2891e369a27e8019d1734107385cba0463e19e9c97646e10746f708c7ef30ff0e3a2cfcd87965296674b98185a0d19cd79566d9429e7038e8899c1c6e13f58906f6772dabf432829e3ce8ba86058d110a577c6ef99daa32ff89beb6c8123f44e0796e7e036479ddf');
INSERT INTO public.facts VALUES ('key_check', '\x01630dcd2945c81b7bb9c295567f024c35fc2510361ac3543a701a607c1d35297bc878b9d6e71b629d');
INSERT INTO public.host_tokens VALUES ('h_5999d9ea56c9834fbe283ffe', 'rack', '827945144e67be119b0f2679397b8313a685e39f1b23f97c7607b11424801324', '["safe"]', '["safe"]', 1798735794.4310613);
INSERT INTO public.keys VALUES ('startup', '9e35c376781b38a15075ee85ff377a2477ba4b730d12e2c026b0a9455af3faec', 'u_c14230460f539c9b4d77f1a6', 1798735793.2168908, NULL);
INSERT INTO public.keys VALUES ('k_27e93d57f099', '9edc117055515400013137c33025c47a05635efdc62ef24cc14041fb5421e74c', 'u_457fa0555d9b37662e427216', 1798735794.4290555, NULL);
INSERT INTO public.library VALUES ('u_457fa0555d9b37662e427216', 'resource', 'ring.bin', 'u_457fa0555d9b37662e427216', NULL, '04d14559c035e920', 266, 2, '\x01630dcd29a8e2a6254a6d583ffcf4f1f83667fc9d16768baf1dfe6ef723bc25b6c56f8a17b51cc3598694bfe3bb7a6d823ca5cd55b80b9e2caf009882f69704ee037e54873fc88b9e4171c3591b2d5ecac33c9cae3335639dfcc1f6284e22cd5bef21a8941a68a99a9dc2e931be14f8a7d5b0abc09d05bccbec01e15a214983d1a30da4cdf6f147d52fdbe1e6f9874c7b4cf0881c05e99cb3b60bd7c9d7fb5f8f3ca8c5539c5419f3d56563e0f369fc892add3a20f0075bf65f0fb4cbe87b358ce85d84c58f2f1d7fc3a86762', '\x01630dcd2981776f9a7fa24117cc46112ed191313efce036e512dd103f1346d43e9933828b51e2d4b5cb306b6a7dc0e63c9b9aec4a6f04aabba367df19659916ec623a87a5126237b72afed02ee1c8fba10acd2e99f087c95c183e465020f6d04ce614286bc4a602a81f4061a364c027029e3d9310db66aaf7051a6c1172a98b5ce2e0e54f4e4d64a9ea32f062dedd1037658052eae059b0f860fc9cbb53d889efadb638e1f2b6ce5d13322baebdb36a5d2e3d554f7a4f3d99edb372f07379eaca120fc6f600b93c5c4511a26298dc17baa43a99eb05b56bd49022de18134795ed8f84b440f3b03a261e676e35050bff68c9de5b685460f629cae249fb78a2bc0ba80a09141075458b3b0e410ec4e5aa04e049105b82f975985f6aba9e111140b2');
INSERT INTO public.library VALUES ('u_457fa0555d9b37662e427216', 'resource', 'returns.md', 'u_457fa0555d9b37662e427216', NULL, '8e50e21572b7cede', 33, 6, '\x01630dcd2960e29841c0435eeb525214fe75401080e9cc95a5a957179af86367113cc6163b0811227abfc04f5d120fc53ddbcd20ee9447f045865fa1aa962c8a9914f8f6a0f47ba435dc32e8980ddb56cc72c15fdbcb1b8597b16c7e28acbd1e7128de92d89974b412450ee0edd46c572addebfd2b671d1ba45bc746985c48a8c6259405093d4d7d04bfacdf1bd292afb68edf0897dff7ad708bf2ca0774b90b93496b61c7167cc90136b079457d493a4fc9ff983cc942f58b00e826ef721cf26b62cf3a', '\x01630dcd298784adb0495d7e5eb9b2857ce03db420cf0f19db7310819ae4c372439c1eb27449e433248f12b62431cf3b71c2c5ac7640');
INSERT INTO public.library VALUES ('u_457fa0555d9b37662e427216', 'prompt', 'greeting', 'u_457fa0555d9b37662e427216', NULL, '06fc386b569afb47', 26, 0, '\x01630dcd298588f96e51e2f630a30d57cc970540a5458831106f9cda94d1e43635d6df40e58cb170c96b35678691288aa8f9d1a3a31a9008540d0e2e91e286fa86b8a1f490ee907b5bf834dd9681dedbc89579d453080933db61c9e96bd4b5aede19b80a04fd6f01bca85aa8a1bde68b008cb9f005915854954a99267fb19c41ab5f9ee162adc7e6414769899ae51b5e670e7193d0c811583a9a2db3730c4bcacdf49d23f0721168f8032be2d7ea29174cf7e4762f900bac8c1d74d79536f8e18e9f0800b6', '\x01630dcd297d6d25fa5bc274a989c29068ce32d654fc6d1bc59b26f5831a49e0cf4eb1780c0cd0d599a42cc4630b9132cc');
INSERT INTO public.recorded_runs VALUES ('u_457fa0555d9b37662e427216', 'recorded', 817, 1798735794.5959933);
INSERT INTO public.recordings VALUES (1, 'u_457fa0555d9b37662e427216', 'recorded', '733a3e4e0180a0fcb88ef90539e4c907d2835a35429e785e4336fb2e37a653c8', '\x01630dcd29dfbc2cbec812322f737dd11557317c0628fe6fdf2d40afa22296526f3f623e94347082c27ea4cc02741ea3a8422137ce33e293fe85fee0f7af45d17ec4e1a62371b7766382ab12c21f5a4b77137828a8d86d4c');
INSERT INTO public.recordings VALUES (2, 'u_457fa0555d9b37662e427216', 'recorded', 'tools/hall/1', '\x01630dcd29407e0ffb53409bb94f7185769d7ba4918e708348eae9ccf7087ba0ab1f483a75d356748a30c9db583a06a6fcb1029ecef74873527743382bef5a0c582f53b220b34d6dae37630eb8ca969bfac0d261ba42a082828ba555f340d58aee206443b66301b21b16880eff11951441e25c3a1a8ac7fd67abcf2311268bb6a6f5754dbf8c4448077263b9c8085bfdb4a79669826ef056ab23bd349fb0b43e759b4c59a1987c5adbbf941f1f40be1a3a2a33c1afde81f4c6723d246c7736f12040254e42f993f1dfabb18ca9abb6e4e3140f3056768163a45ea26f4dd8d62c91c3fa1424e3d61148d871a31f1bd7c34a72aaab2a3b1e3062880a79cda5c24f14a46d4caeeb4dc1f1cdee2f9cc9d0a1b5d9c4d4a7e3d2f81e04927dd322e8ddb418551dcdf654a57ec1cf01647b981358cdb1da2e5da62b19380071017b7199db2ca4a7d88dbc750b22abae1980cdd246311771bb6043d10ab078569c5c776b5c94eb065b04466b28a3d1dec51335dfea958ce624e34cce5006d405b513455059f7cec29fb225cea99ebe0eeb1421e0d0b91091ca9eefcbe155538de7b9a1dabb3fb4abfb51a54d7f6282da7455ad1159bed7b790c657df6d6c74c70c02621550f4278a1e4de084d69bf6b26c122b0537ccbf7f1ef2c5a8e4a4012ce9e12213ab230dfc00fc6c2ff4ea9ff89355e698aea6ffcefcd433733816f6ad72e4f829140c8045c174f0c4a3a38e6d98646027480e9b3b0db513a36a52925a7538029edebdcf440f183f6fbafa89b9a21f3b648bbdca0c7b966e9dbb15d0b4153a13dce57da5b05e75c61872f263da0e586275b58aa3f0b55e631a3419a22f7908e362ff1ca045957e75a489c628ec7d72a2d55292fc98bc998028f28ada6f61b2d5a59af1fa96196670c842f08c2655');
INSERT INTO public.runs VALUES ('evening', 'u_457fa0555d9b37662e427216', 'ana', 1798735794.5442998, 1798735794.564942, 2, 1);
INSERT INTO public.runs VALUES ('recorded', 'u_457fa0555d9b37662e427216', 'ana', 1798735794.5860236, 1798735794.5860236, 1, 0);
INSERT INTO public.storage VALUES ('u_457fa0555d9b37662e427216', 'safe/attic', 'item', '\x01630dcd29039d2e2e643002ab58bddd1fdff0c57ef6148720e0962a5586bb95c76cd1974abb903e30f544aed671');
INSERT INTO public.users VALUES ('u_c14230460f539c9b4d77f1a6', 'admin', 'admin', 1798735793.2106764, 0, 0, 'local');
INSERT INTO public.users VALUES ('u_457fa0555d9b37662e427216', 'ana', 'agent', 1798735794.4282498, 1, 46, 'local');
SELECT pg_catalog.setval('public.audit_id_seq', 9, true);
SELECT pg_catalog.setval('public.recordings_id_seq', 2, true);
ALTER TABLE ONLY public.alembic_version
    ADD CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num);
ALTER TABLE ONLY public.approval_grants
    ADD CONSTRAINT approval_grants_pkey PRIMARY KEY (session_id, tool_digest);
ALTER TABLE ONLY public.approvals
    ADD CONSTRAINT approvals_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.audit
    ADD CONSTRAINT audit_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.configurations
    ADD CONSTRAINT configurations_pkey PRIMARY KEY (scope_id, name);
ALTER TABLE ONLY public.connection_links
    ADD CONSTRAINT connection_links_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.connections
    ADD CONSTRAINT connections_pkey PRIMARY KEY (user_id, provider);
ALTER TABLE ONLY public.facts
    ADD CONSTRAINT facts_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.host_tokens
    ADD CONSTRAINT host_tokens_hash_key UNIQUE (hash);
ALTER TABLE ONLY public.host_tokens
    ADD CONSTRAINT host_tokens_name_key UNIQUE (name);
ALTER TABLE ONLY public.host_tokens
    ADD CONSTRAINT host_tokens_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.keys
    ADD CONSTRAINT keys_hash_key UNIQUE (hash);
ALTER TABLE ONLY public.keys
    ADD CONSTRAINT keys_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.library
    ADD CONSTRAINT library_pkey PRIMARY KEY (scope_id, kind, name);
ALTER TABLE ONLY public.questions
    ADD CONSTRAINT questions_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.recorded_runs
    ADD CONSTRAINT recorded_runs_pkey PRIMARY KEY (user_id, run_id);
ALTER TABLE ONLY public.recordings
    ADD CONSTRAINT recordings_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.replay_cursors
    ADD CONSTRAINT replay_cursors_pkey PRIMARY KEY (session_id, key);
ALTER TABLE ONLY public.runs
    ADD CONSTRAINT runs_pkey PRIMARY KEY (id, user_id);
ALTER TABLE ONLY public.sessions
    ADD CONSTRAINT sessions_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.sign_ins
    ADD CONSTRAINT sign_ins_pkey PRIMARY KEY (hash);
ALTER TABLE ONLY public.states
    ADD CONSTRAINT states_pkey PRIMARY KEY (user_id, key);
ALTER TABLE ONLY public.storage
    ADD CONSTRAINT storage_pkey PRIMARY KEY (user_id, space, key);
ALTER TABLE ONLY public.users
    ADD CONSTRAINT users_name_key UNIQUE (name);
ALTER TABLE ONLY public.users
    ADD CONSTRAINT users_pkey PRIMARY KEY (id);
CREATE INDEX ix_approvals_digest ON public.approvals USING btree (digest);
CREATE INDEX ix_approvals_status ON public.approvals USING btree (status, created_at);
CREATE INDEX ix_approvals_user ON public.approvals USING btree (user_id, status);
CREATE INDEX ix_audit_call ON public.audit USING btree (call_id);
CREATE INDEX ix_audit_run ON public.audit USING btree (run_id, id);
CREATE INDEX ix_configurations_session_id ON public.configurations USING btree (session_id);
CREATE INDEX ix_configurations_user_id ON public.configurations USING btree (user_id);
CREATE INDEX ix_connection_links_user_id ON public.connection_links USING btree (user_id);
CREATE INDEX ix_keys_user_id ON public.keys USING btree (user_id);
CREATE INDEX ix_library_revisions ON public.library USING btree (scope_id, kind, name, revision);
CREATE INDEX ix_library_session_id ON public.library USING btree (session_id);
CREATE INDEX ix_library_totals ON public.library USING btree (user_id, size, words);
CREATE INDEX ix_questions_user_id ON public.questions USING btree (user_id);
CREATE INDEX ix_recordings_call ON public.recordings USING btree (user_id, run_id, key, id);
CREATE INDEX ix_runs_latest ON public.runs USING btree (last_at, id);
CREATE INDEX ix_runs_user ON public.runs USING btree (user_id, last_at, id);
CREATE INDEX ix_sessions_parent_id ON public.sessions USING btree (parent_id);
CREATE INDEX ix_sessions_user_id ON public.sessions USING btree (user_id);
CREATE INDEX ix_sign_ins_user_id ON public.sign_ins USING btree (user_id);
CREATE INDEX ix_users_origin ON public.users USING btree (origin);
ALTER TABLE ONLY public.approval_grants
    ADD CONSTRAINT approval_grants_session_id_fkey FOREIGN KEY (session_id) REFERENCES public.sessions(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.approvals
    ADD CONSTRAINT approvals_user_id_fkey FOREIGN KEY (user_id) REFERENCES public.users(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.configurations
    ADD CONSTRAINT configurations_session_id_fkey FOREIGN KEY (session_id) REFERENCES public.sessions(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.configurations
    ADD CONSTRAINT configurations_user_id_fkey FOREIGN KEY (user_id) REFERENCES public.users(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.connection_links
    ADD CONSTRAINT connection_links_user_id_fkey FOREIGN KEY (user_id) REFERENCES public.users(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.connections
    ADD CONSTRAINT connections_user_id_fkey FOREIGN KEY (user_id) REFERENCES public.users(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.keys
    ADD CONSTRAINT keys_user_id_fkey FOREIGN KEY (user_id) REFERENCES public.users(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.library
    ADD CONSTRAINT library_session_id_fkey FOREIGN KEY (session_id) REFERENCES public.sessions(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.library
    ADD CONSTRAINT library_user_id_fkey FOREIGN KEY (user_id) REFERENCES public.users(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.questions
    ADD CONSTRAINT questions_user_id_fkey FOREIGN KEY (user_id) REFERENCES public.users(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.recorded_runs
    ADD CONSTRAINT recorded_runs_user_id_fkey FOREIGN KEY (user_id) REFERENCES public.users(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.recordings
    ADD CONSTRAINT recordings_user_id_run_id_fkey FOREIGN KEY (user_id, run_id) REFERENCES public.recorded_runs(user_id, run_id) ON DELETE CASCADE;
ALTER TABLE ONLY public.replay_cursors
    ADD CONSTRAINT replay_cursors_session_id_fkey FOREIGN KEY (session_id) REFERENCES public.sessions(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.sessions
    ADD CONSTRAINT sessions_parent_id_fkey FOREIGN KEY (parent_id) REFERENCES public.sessions(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.sessions
    ADD CONSTRAINT sessions_user_id_fkey FOREIGN KEY (user_id) REFERENCES public.users(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.sign_ins
    ADD CONSTRAINT sign_ins_user_id_fkey FOREIGN KEY (user_id) REFERENCES public.users(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.states
    ADD CONSTRAINT states_user_id_fkey FOREIGN KEY (user_id) REFERENCES public.users(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.storage
    ADD CONSTRAINT storage_user_id_fkey FOREIGN KEY (user_id) REFERENCES public.users(id) ON DELETE CASCADE;
